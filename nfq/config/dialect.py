"""YAML as Hydra reads it, in files and on the command line, and written so that it reads back."""

import re
from typing import Any, cast

import yaml

_TAG = "tag:yaml.org,2002:"
_WHOLE = r"(0|[1-9](_?\d)*)"


class _Loader(yaml.SafeLoader):
    pass


class _Dumper(yaml.SafeDumper):
    pass


class _WordLoader(yaml.SafeLoader):
    """On the command line, NO, 010 and 10:30 are text. YAML 1.1 reads false, 8 and 630."""


def _recognise(kind: Any, name: str, pattern: str) -> None:
    kind.add_implicit_resolver(_TAG + name, re.compile(f"({pattern})$", re.IGNORECASE), None)


# In files, Hydra departs from YAML 1.1 twice: a date is text, and 1e-3 is a number.
for _kind in _Loader, _Dumper:
    _kind.yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in found if tag != _TAG + "timestamp"]
        for first, found in _kind.yaml_implicit_resolvers.items()
    }
    _recognise(_kind, "float", r"[-+]?\d+\.?\d*e[-+]?\d+")

_WordLoader.yaml_implicit_resolvers = {}
_recognise(_WordLoader, "null", "null")
_recognise(_WordLoader, "bool", "true|false")
_recognise(_WordLoader, "int", rf"[-+]?{_WHOLE}")
_recognise(_WordLoader, "float", rf"[-+]?(({_WHOLE}(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|nan)")

# An environment may compare one of its arguments with a tuple, which no list equals.
_TUPLE = _TAG + "python/tuple"
_Dumper.add_representer(tuple, lambda out, x: out.represent_sequence(_TUPLE, x))
_Loader.add_constructor(_TUPLE, lambda read, x: tuple(read.construct_sequence(cast(Any, x), True)))


def load(text: bytes | str) -> Any:
    return yaml.load(text, _Loader)


def load_word(text: str) -> Any:
    # Hydra writes {a:1} where YAML wants {a: 1}.
    spaced = re.sub(r"([{,]\s*\w+):", r"\1: ", text) if "{" in text else text
    return yaml.load(spaced, _WordLoader)


def dump(values: Any) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
