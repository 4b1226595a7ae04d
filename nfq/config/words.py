"""KEY=VALUE words and YAML files, read without Hydra."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from nfq.config import dialect
from nfq.config.schema import Config
from nfq.config.section import Section, options, unknown_key
from nfq.errors import InputError

GROUPS = ("preset", "net", "optimizer")  # in the order in which they apply


def conf_dir() -> Path:
    """Inside the package in a wheel, beside it in a clone."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def all_keys(section: Any = Config) -> dict[str, Any]:
    """Dotted key -> annotation."""
    keys: dict[str, Any] = {}
    for spec in dataclasses.fields(section):
        if isinstance(spec.type, type) and issubclass(spec.type, Section):
            keys |= all_keys(spec.type)
        else:
            keys[section.prefix() + spec.name] = spec.type
    return keys


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested config as dotted key -> value."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping) and value and not prefix:
            flat |= flatten(value, f"{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = dialect.load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold keys and values, such as 'seed: 1'.")
    return values


def split_word(word: str) -> tuple[str, str]:
    """The checked key, without Hydra's plus signs, and the value's text."""
    key, equals, text = word.partition("=")
    key = key.lstrip("+")
    if not equals:
        raise InputError(f"Expected KEY=VALUE, with no spaces around '=', not {word!r}.")
    if key not in (*all_keys(), *GROUPS) and not key.startswith("env.kwargs."):
        raise unknown_key(key, [*all_keys(), *GROUPS])
    return key, text


def is_text(key: str) -> bool:
    """Whether values of this key are names or paths, which must not be read as numbers."""
    kinds = options(all_keys().get(key))
    return not {int, float} & set(kinds) and any(kind in (str, list[str], Any) for kind in kinds)


def parse_value(key: str, text: str) -> Any:
    if not is_text(key):
        try:
            return dialect.load_word(text)
        except yaml.YAMLError:
            raise InputError(f"Cannot read the value in {key}={text}.") from None
    if text == "null":
        return None
    if text.startswith("[") and text.endswith("]") and not os.path.exists(text):
        items = re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]+)""", text[1:-1])
        return [_unquote(item.strip()) for item in items]
    return _unquote(text)


def as_text(value: Any) -> str:
    """A setting's value, for a person to read."""
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except TypeError:  # env.kwargs may hold a date or a set
        return str(value)


def _unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def is_yaml_path(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def group_file(group: str, name: str) -> Path:
    """A shipped choice by name, or the user's own YAML file by path."""
    if is_yaml_path(name):
        return Path(name).expanduser()
    names = sorted(path.stem for path in (conf_dir() / group).glob("*.yaml"))
    if name not in names:
        raise InputError(f"Unknown {group} {name!r}. Choose from {', '.join(names)}.")
    return conf_dir() / group / f"{name}.yaml"


def from_words(words: Iterable[str], base: Config | None = None) -> Config:
    """The config that `nfq train WORDS` describes."""
    given = dict(split_word(word) for word in words)
    changes: dict[str, Any] = {}
    for group in GROUPS:
        if group in given:
            values = read_yaml(group_file(group, given.pop(group)))
            changes |= flatten(values if group == "preset" else {group: values})
    changes |= {key: parse_value(key, text) for key, text in given.items()}
    return replace(base or Config(), changes)


def replace(config: Config, changes: Mapping[str, Any]) -> Config:
    """A checked copy with some dotted keys changed."""
    values = config.to_dict()
    for key, value in changes.items():
        *parents, name = key.split(".")
        node = values
        for parent in parents:
            if not isinstance(node.get(parent, {}), dict):
                raise unknown_key(key, all_keys())
            node[parent] = dict(node.get(parent, {}))
            node = node[parent]
        node[name] = value
    return Config.from_dict(values)


def load_config(*words: str) -> Config:
    """The config of a command line: `load_config("preset=book", "fit.k=10")`."""
    return from_words(words)
