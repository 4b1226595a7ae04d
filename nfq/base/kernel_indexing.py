"""Short instructions for `x[i]`, `x[i, j]`, `x[a:b]` and `x[i, a:b]` on contiguous arrays.

They mean what they do in Python. Numba's own allow for any stride and step, and were half of all
that LLVM had to read.
"""

from typing import Any

from llvmlite.ir import Value
from numba.core import cgutils, types
from numba.core.compiler_machinery import register_pass
from numba.core.ir import Var
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


class _Lower(Lower):
    def delvar(self, name: str) -> None:
        """With no reference counts, a variable needs no clearing."""

    def lower_getitem(self, kind: types.Type, expr: Any, array: Var, index: Var, sig: Any) -> Value:
        if not self._is_simple(array, index):
            return super().lower_getitem(kind, expr, array, index, sig)
        pointer, length = self._locate(array, index)
        if length is None:
            element = self.context.unpack_value(self.builder, sig.return_type, pointer)
            return self.context.cast(self.builder, element, sig.return_type, kind)
        whole, model = self.loadvar(array.name), self.context.data_model_manager[sig.return_type]
        item_size = self._field(array, whole, "itemsize")
        view = model.get_value_type()(None)
        fields = {"data": pointer, "nitems": length, "itemsize": item_size}
        fields["shape"] = cgutils.pack_array(self.builder, [length])
        fields["strides"] = cgutils.pack_array(self.builder, [item_size])
        for name, value in fields.items():
            view = model.set(self.builder, view, value, name)
        return self.context.cast(self.builder, view, sig.return_type, kind)

    def lower_setitem(self, array: Var, index: Var, value: Var, sig: Any) -> None:
        kind, given = self.typeof(array.name), self.typeof(value.name)
        if not self._is_simple(array, index, is_one_element=True):
            return super().lower_setitem(array, index, value, sig)
        element = self.context.cast(self.builder, self.loadvar(value.name), given, kind.dtype)
        self.context.pack_value(self.builder, kind.dtype, element, self._locate(array, index)[0])

    def _is_simple(self, array: Var, index: Var, is_one_element: bool = False) -> bool:
        """Whether it gives a number, or a run of numbers that lie side by side."""
        kind, parts = self.typeof(array.name), self._index_types(index)
        if not (isinstance(kind, types.Array) and kind.layout == "C" and kind.aligned and parts):
            return False
        if self.context.enable_boundscheck or not isinstance(
            kind.dtype, types.Number | types.Boolean
        ):
            return False
        *leading, last = (isinstance(part, types.Integer) for part in parts)
        if last and len(parts) == kind.ndim:
            return all(leading)
        is_row = last and len(parts) == kind.ndim - 1
        is_slice = parts[-1] == types.slice2_type and len(parts) == kind.ndim
        return all(leading) and (is_row or is_slice) and not is_one_element

    def _index_types(self, index: Var) -> list[Any]:
        kind = self.typeof(index.name)
        return [types.unliteral(part) for part in getattr(kind, "types", [kind])]

    def _field(self, owner: Var, value: Value, name: str) -> Value:
        return self.context.data_model_manager[self.typeof(owner.name)].get(
            self.builder, value, name
        )

    def _locate(self, array: Var, index: Var) -> tuple[Value, Value | None]:
        """The first element's address, and unless it is alone, the number of elements."""
        builder, whole, given = self.builder, self.loadvar(array.name), self.loadvar(index.name)
        is_tuple = isinstance(self.typeof(index.name), types.BaseTuple)
        parts = cgutils.unpack_tuple(builder, given) if is_tuple else [given]
        kinds = self._index_types(index)
        offset, length = cgutils.intp_t(0), None
        for axis, size in enumerate(
            cgutils.unpack_tuple(builder, self._field(array, whole, "shape"))
        ):
            offset = builder.mul(offset, size)
            if axis == len(parts):
                length = size
            elif isinstance(kinds[axis], types.Integer):
                at = self.context.cast(builder, parts[axis], kinds[axis], types.intp)
                offset = builder.add(offset, self._from_end(at, size) if kinds[axis].signed else at)
            else:
                start, stop = (builder.extract_value(parts[axis], end) for end in (0, 1))
                start = self._clip(self._from_end(start, size), size.type(0), size)
                stop = self._clip(self._from_end(stop, size), start, size)
                offset, length = builder.add(offset, start), builder.sub(stop, start)
        return builder.gep(self._field(array, whole, "data"), [offset]), length

    def _from_end(self, at: Value, size: Value) -> Value:
        is_negative = self.builder.icmp_signed("<", at, at.type(0))
        return self.builder.select(is_negative, self.builder.add(at, size), at)

    def _clip(self, at: Value, low: Value, high: Value) -> Value:
        at = self.builder.select(self.builder.icmp_signed("<", at, low), low, at)
        return self.builder.select(self.builder.icmp_signed(">", at, high), high, at)


@register_pass(mutates_CFG=True, analysis_only=False)
class LeanLowering(NativeLowering):
    _name = "nfq_lowering"
    lowering_class = _Lower
