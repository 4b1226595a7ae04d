"""Converts and checks the values of a config dataclass against its annotations."""

import dataclasses
import difflib
import math
import numbers
import operator
import os
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any

from nfq.errors import InputError

_BOUNDS = {
    "at_least": operator.ge,
    "at_most": operator.le,
    "above": operator.gt,
    "below": operator.lt,
}
_KINDS = {
    int: "a whole number",
    float: "a finite number",
    bool: "true or false",
    str: "text",
    list: "a list such as [a,b]",
    dict: "a mapping such as {a:1}",
    type(None): "null",
}


def setting(default: Any, **limits: Any) -> Any:
    """A field with limits: `one_of` for text, and the names in `_BOUNDS` for numbers."""
    return dataclasses.field(default=default, metadata=limits)


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    known = list(known)
    leaf = key.rpartition(".")[2]
    close = [name for name in known if name.rpartition(".")[2] == leaf]
    close = close or difflib.get_close_matches(key, known, n=2, cutoff=0.5)
    hint = f"Did you mean {' or '.join(close)}?" if close else "See nfq train --help."
    return InputError(f"Unknown key {key}. {hint}")


@dataclasses.dataclass
class Section:
    def __post_init__(self) -> None:
        for spec in dataclasses.fields(self):
            key, value = self.prefix() + spec.name, getattr(self, spec.name)
            setattr(self, spec.name, _convert(key, value, spec.type, spec.metadata))

    @classmethod
    def prefix(cls) -> str:
        name = cls.__name__.removesuffix("Config").lower()
        return name and f"{name}."

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> typing.Self:
        names = [spec.name for spec in dataclasses.fields(cls)]
        for name in values:
            if name not in names:
                raise unknown_key(f"{cls.prefix()}{name}", [cls.prefix() + n for n in names])
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        # Not dataclasses.asdict, which would deep-copy whatever is in env.kwargs.
        return {
            name: value.to_dict() if isinstance(value, Section) else value
            for name, value in vars(self).items()
        }


def options(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or the one type."""
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return typing.get_args(annotation) if is_union else (annotation,)


def _convert(key: str, value: Any, annotation: Any, limits: Mapping[str, Any]) -> Any:
    if annotation is Any:
        return value
    if isinstance(annotation, type) and issubclass(annotation, Section):
        value = value.to_dict() if isinstance(value, annotation) else value
        if not isinstance(value, Mapping):
            example = f"{key}.{dataclasses.fields(annotation)[0].name}"
            raise InputError(f"{key} is a group of keys, such as {example}; it is not {value!r}.")
        return annotation.from_dict(value)

    kinds = {typing.get_origin(option) or option: option for option in options(annotation)}
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if value is None and type(None) in kinds:
        return None
    if bool in kinds and isinstance(value, bool):
        return value
    if dict in kinds and isinstance(value, Mapping):
        return dict(value)
    if list in kinds and isinstance(value, list | tuple | str | int):
        items = value if isinstance(value, list | tuple) else [value]
        return [_convert(key, item, typing.get_args(kinds[list])[0], limits) for item in items]
    if is_number and math.isfinite(value):
        if int in kinds and value == int(value):
            return _within(key, int(value), limits)
        if float in kinds:
            return _within(key, float(value), limits)
    if str in kinds and (isinstance(value, str | os.PathLike) or (is_number and int not in kinds)):
        allowed = limits.get("one_of")
        if allowed and value not in allowed:
            also = "".join(f" or {_KINDS[kind]}" for kind in (int, float) if kind in kinds)
            raise InputError(f"{key} must be one of {', '.join(allowed)}{also}, not {value!r}.")
        return str(value)
    raise InputError(f"{key} must be {' or '.join(_KINDS[kind] for kind in kinds)}, not {value!r}.")


def _within(key: str, value: float, limits: Mapping[str, Any]) -> float:
    for name, holds in _BOUNDS.items():
        if name in limits and not holds(value, limits[name]):
            raise InputError(f"{key} must be {name.replace('_', ' ')} {limits[name]}, not {value}.")
    return value
