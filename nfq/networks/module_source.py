"""Where `net.module` comes from. Importing a name runs its code, so the caller must agree."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nfq.base.errors import InputError, explain
from nfq.base.imports import import_from_user, importable_name

ModuleFn = Callable[[tuple[int, ...], int], object]  # (obs_shape, outputs) -> a torch.nn.Module


class ModuleSource(NamedTuple):
    function: ModuleFn
    name: str | None  # as module:function, unless it cannot be imported

    @property
    def label(self) -> str:
        return self.name or str(getattr(self.function, "__name__", "net.module"))

    @classmethod
    def of(cls, module: str | ModuleFn) -> "ModuleSource":
        if callable(module):
            return cls(module, importable_name(module))
        try:
            function = import_from_user(module)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"Cannot import net.module={module}: {explain(error):.600}\nIt must be "
                "module:function, from the current folder or an installed package."
            ) from None
        if not callable(function):
            raise InputError(f"net.module={module} is not a function. Write it as module:function.")
        return cls(function, module)


class ModuleLayer(NamedTuple):
    """A user's module as one layer, which only torch can export."""

    network: Any  # a UserModule, whose file imports torch
    weights: np.ndarray
    activation: str | None = None

    @property
    def has_dropout(self) -> bool:
        return any("Dropout" in type(part).__name__ for part in self.network.module.modules())


class Trust(NamedTuple):
    """What the caller who loads a policy allows."""

    trust_code: bool = False
    module: str | ModuleFn | None = None
    method: str | None = None  # one that the caller has imported anyway

    def source(self, saved_name: str | None) -> ModuleSource:
        if self.module is not None:
            return ModuleSource.of(self.module)
        if saved_name is None:
            raise InputError(
                "This policy's net.module was a function that cannot be imported. Load it from "
                "Python, with nfq.load_policy(run, module=that_function)."
            )
        if not self.trust_code:
            raise InputError(
                f"This policy needs net.module={saved_name!s:.200}, and importing that runs its "
                "code. If you trust it, use nfq.load_policy(run, trust_code=True), or pass the "
                "function as module=. A command imports it only if given the run's folder."
            )
        return ModuleSource.of(saved_name)
