"""YAML files as Hydra reads them, and written so that they read back."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from nfq.base.errors import InputError

_TAG = "tag:yaml.org,2002:"
_TUPLE = _TAG + "python/tuple"
_EXPONENT = re.compile(r"[-+]?\d+\.?\d*e[-+]?\d+$", re.IGNORECASE)


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML itself keeps the last of two equal keys, and says nothing."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
                if (key.tag, key.value) in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"line {line} repeats the key {key.value}. Join the two.")
                seen.add((key.tag, key.value))
        return node

    def construct_tuple(self, node: Any) -> tuple[object, ...]:
        return tuple(self.construct_sequence(node, deep=True))


class _Dumper(yaml.SafeDumper):
    def represent_tuple(self, value: tuple[object, ...]) -> yaml.Node:
        return self.represent_sequence(_TUPLE, value)

    def represent_numpy(self, value: np.generic) -> yaml.Node:
        return self.represent_data(value.item())


# An environment may compare one of its arguments with a tuple, which no list equals.
_Loader.add_constructor(_TUPLE, _Loader.construct_tuple)
_Dumper.add_representer(tuple, _Dumper.represent_tuple)
_Dumper.add_multi_representer(np.generic, _Dumper.represent_numpy)  # type: ignore[type-abstract]

# Hydra departs from YAML 1.1 twice: a date is text, and 1e-3 is a number.
for _kind in _Loader, _Dumper:
    _kind.yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in found if tag != _TAG + "timestamp"]
        for first, found in _kind.yaml_implicit_resolvers.items()
    }
    _kind.add_implicit_resolver(_TAG + "float", _EXPONENT, None)


def load(text: bytes | str) -> Any:
    return yaml.load(text, _Loader)


def dump(values: object) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def read(path: Path) -> dict[str, Any]:
    try:
        values = load(path.read_bytes())
    except yaml.parser.ParserError as error:
        advice = "Check the indentation, and put quotes around a name that has [ ] { } or a comma."
        raise InputError(f"Cannot read {path}: {error}\n{advice}") from None
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold keys and values, such as 'seed: 1'.")
    return values
