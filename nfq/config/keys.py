"""A config as dotted keys, such as fit.k."""

import dataclasses
import json
import typing
from collections.abc import Mapping
from typing import Any

from nfq.config.schema import Config
from nfq.config.section import Section, is_section, options, unknown_key


def all_fields(section: type[Section] = Config) -> dict[str, dataclasses.Field[Any]]:
    """By dotted key. A field's metadata are what `key` was given."""
    fields: dict[str, dataclasses.Field[Any]] = {}
    for spec in dataclasses.fields(section):
        if is_section(spec.type):
            fields |= all_fields(spec.type)
        else:
            fields[section.prefix() + spec.name] = spec
    return fields


def all_keys() -> dict[str, object]:
    """Dotted key -> annotation."""
    return {key: spec.type for key, spec in all_fields().items()}


def declared(fact: str) -> dict[str, Any]:
    """Dotted key -> that argument of `key`, where it was given."""
    return {key: x.metadata[fact] for key, x in all_fields().items() if fact in x.metadata}


_KEYS = frozenset(all_keys())
_MAPPINGS = tuple(
    f"{key}."
    for key, kind in all_keys().items()
    if any(typing.get_origin(x) is dict for x in options(kind))
)
SECTIONS = frozenset(key.rpartition(".")[0] for key in _KEYS)


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested config as dotted key -> value. A value such as that of env.kwargs stays whole."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and value and key not in _KEYS and not is_argument(key):
            flat |= flatten(value, f"{key}.")
        elif not (key in SECTIONS and isinstance(value, Mapping)):
            flat[key] = value
    return flat


def is_argument(key: str) -> bool:
    """Whether it names one entry of a mapping, such as an argument of an environment."""
    return key.startswith(_MAPPINGS)


def nest(changes: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the nested `base`, with some dotted keys set."""
    values = dict(base)
    for key, value in changes.items():
        *parents, name = key.split(".")
        node = values
        for parent in parents:
            if not isinstance(node.get(parent, {}), dict):
                raise unknown_key(key, all_keys())
            node[parent] = dict(node.get(parent, {}))
            node = node[parent]
        node[name] = value
    return values


def replace(config: Config, changes: Mapping[str, Any]) -> Config:
    """A checked copy with some dotted keys changed."""
    return Config.from_dict(nest(changes, config.to_dict()))


def as_text(value: object) -> str:
    """A setting's value, for a person to read."""
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except TypeError:  # env.kwargs may hold a date or a set
        return str(value)
