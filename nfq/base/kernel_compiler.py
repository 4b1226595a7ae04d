"""Has LLVM optimise each entry once, as a whole.

By itself Numba optimises a function and makes its machine code, and does both again inside each
caller, and each caller's caller. This file, `kernel_indexing.py` and `kernel_cache.py` use Numba's
private names, which is why pyproject.toml bounds its version.
"""

from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from nfq.base.kernel_indexing import LeanLowering
from nfq.base.machine import no_garbage_collection

UNUSED_STEPS = InlineClosureLikes, NopythonRewrites  # kernels have no closures or array arithmetic
ENVIRONMENT = "_ZN08NumbaEnv"  # how the name of a variable begins that Numba sets for a function


class _Entry(JITCodeLibrary):
    def add_linking_library(self, library: JITCodeLibrary) -> None:
        for needed in library, *getattr(library, "callees", ()):
            super().add_linking_library(needed)

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = True
        # The hot loops are unrolled by hand. For the others these only make more code.
        options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _Part(_Entry):
    """It keeps its code for an entry to link, and makes no machine code of its own."""

    def finalize(self) -> None:
        self.callees = list(dict.fromkeys(self._linking_libraries))
        self._finalized = True
        code = self._get_module_for_linking()
        names = [x.name for x in code.global_variables if x.name.startswith(ENVIRONMENT)]
        variables = "\n".join(f'@"{name}" = common global i8* null' for name in names)
        self._final_module = llvm.parse_assembly(variables)
        self._finalize_final_module()


class EntryCompiler(Compiler):
    library_class: type[JITCodeLibrary] = _Entry

    def define_pipelines(self) -> list[PassManager]:
        (pipeline,) = super().define_pipelines()
        steps = [(step, name) for step, name in pipeline.passes if step not in UNUSED_STEPS]
        pipeline.passes = [(LeanLowering if x is NativeLowering else x, name) for x, name in steps]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        with no_garbage_collection():  # it would search the compiler's objects again and again
            return super().compile_extra(function)


class PartCompiler(EntryCompiler):
    library_class = _Part
