"""Converts and checks the values of a config dataclass against its annotations."""

import dataclasses
import difflib
import numbers
import operator
import os
import sys
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeGuard

from nfq.base.errors import InputError

_BOUNDS = {
    "at_least": operator.ge,
    "at_most": operator.le,
    "above": operator.gt,
    "below": operator.lt,
}
LARGEST_COUNT = 2**62 - 1  # the limit of a whole number that has no other, so that int64 holds it
_KINDS = {
    int: "a whole number",
    float: "a finite number",
    bool: "true or false",
    str: "text",
    list: "a list such as [a,b]",
    dict: "a mapping such as {a:1}",
    type(None): "null",
}


class Usual:
    """Marks a default that depends on the kind of run. To YAML and Hydra it is null.

    In Python it reads as the usual number, since programs compute with these keys.
    """


class UsualInt(Usual, int):
    pass


class UsualFloat(Usual, float):
    pass


def key(default: object, **facts: object) -> Any:
    """A field of a section. The facts may be:

    at_least, at_most, above, below: limits on a number. one_of: the texts that it takes.
    usual: what a default of None resolves to, unless the kind of run has a recipe for it.
    older: the value that reproduces the runs which were saved before the key existed.
    resumable: it may change in mid-run, since it shapes neither the saved state nor its meaning.
    """
    if isinstance(default, UsualInt | UsualFloat):
        facts["usual"] = default.real  # as a plain number
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=facts)
    return dataclasses.field(default=default, metadata=facts)


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    known = list(known)
    leaf = key.rpartition(".")[2]
    close = [name for name in known if name.rpartition(".")[2] == leaf]
    close += difflib.get_close_matches(key, known, n=2, cutoff=0.9 if close else 0.5)
    close = list(dict.fromkeys(close))
    hint = f"Did you mean {' or '.join(close)}?" if close else "See nfq train --help."
    return InputError(f"Unknown key {key}. {hint}")


@dataclasses.dataclass
class Section:
    def __post_init__(self) -> None:
        for spec in dataclasses.fields(self):
            value = getattr(self, spec.name)
            if isinstance(spec.default, Usual) and (value is None or isinstance(value, Usual)):
                value = spec.default
            else:
                kind: Any = spec.type
                kind = kind | None if "usual" in spec.metadata else kind
                value = _convert(self.prefix() + spec.name, value, kind, spec.metadata)
            setattr(self, spec.name, value)

    @classmethod
    def prefix(cls) -> str:
        name = cls.__name__.removesuffix("Config").lower()
        return f"{name}." if name else ""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        names = [spec.name for spec in dataclasses.fields(cls)]
        for name in values:
            if name not in names:
                raise unknown_key(f"{cls.prefix()}{name}", [cls.prefix() + n for n in names])
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        # Not dataclasses.asdict, which would deep-copy whatever is in env.kwargs.
        return {name: _plain(value) for name, value in vars(self).items()}


def _plain(value: object) -> object:
    if isinstance(value, Section):
        return value.to_dict()
    return None if isinstance(value, Usual) else value


def is_section(annotation: object) -> TypeGuard[type[Section]]:
    return isinstance(annotation, type) and issubclass(annotation, Section)


def options(annotation: object) -> tuple[Any, ...]:
    """The members of a union, or the one type."""
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return typing.get_args(annotation) if is_union else (annotation,)


def _convert(key: str, value: Any, annotation: object, limits: Mapping[str, Any]) -> object:
    if annotation is Any:
        return value
    if is_section(annotation):
        return _section(key, value, annotation)

    kinds = {typing.get_origin(option) or option: option for option in options(annotation)}
    if value is None and type(None) in kinds:
        return None
    if bool in kinds and isinstance(value, bool):
        return value
    if dict in kinds and isinstance(value, Mapping):
        _, item_type = typing.get_args(kinds[dict])
        if item_type is Any:
            return dict(value)
        return {
            str(name): _convert(f"{key} of {name!r}", item, item_type, limits)
            for name, item in value.items()
        }
    is_one_name = str in kinds and not isinstance(value, list | tuple)
    if list in kinds and value is not None and not is_one_name:
        items = value if isinstance(value, list | tuple) else [value]
        (item_type,) = typing.get_args(kinds[list])
        return [_convert(key, item, item_type, limits) for item in items]

    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if is_number and abs(value) <= sys.float_info.max:
        if int in kinds and value == int(value):
            return _within(key, int(value), {"at_most": LARGEST_COUNT, **limits})
        if float in kinds:
            return _within(key, float(value), limits)
    is_numeric_name = is_number and int not in kinds  # such as a column that YAML read as 7
    if str in kinds and (isinstance(value, str | os.PathLike) or is_numeric_name):
        allowed = limits.get("one_of")
        if allowed and value not in allowed:
            also = "".join(f" or {_KINDS[kind]}" for kind in (int, float) if kind in kinds)
            raise InputError(f"{key} must be one of {', '.join(allowed)}{also}, not {value!r}.")
        return str(value)
    raise InputError(f"{key} must be {' or '.join(_KINDS[kind] for kind in kinds)}, not {value!r}.")


def _section(key: str, value: object, kind: type[Section]) -> Section:
    if isinstance(value, kind):
        return kind.from_dict(value.to_dict())
    if not isinstance(value, Mapping):
        example = f"{key}.{dataclasses.fields(kind)[0].name}"
        raise InputError(f"{key} is a group of keys, such as {example}; it is not {value!r}.")
    return kind.from_dict(value)


def _within(key: str, value: float, limits: Mapping[str, Any]) -> float:
    for name, holds in _BOUNDS.items():
        if name in limits and not holds(value, limits[name]):
            raise InputError(f"{key} must be {name.replace('_', ' ')} {limits[name]}, not {value}.")
    return value
