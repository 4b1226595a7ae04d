"""From KEY=VALUE words to a Config, through Hydra. Every command and `load_config` comes here."""

import contextlib
import functools
import operator
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from nfq.base.errors import InputError
from nfq.config import quoting, saved, yaml_files
from nfq.config.keys import all_keys, flatten, is_argument, nest, replace
from nfq.config.schema import Config
from nfq.config.section import unknown_key

GROUPS = ("preset", "net", "optimizer")
# What stands in for a Python object that a run could not save.
_STAND_INS = {"env_fn": "env.id", "dataset": "data.path"}


def conf_dir() -> Path:
    """Inside the package in a wheel, beside it in a clone."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def load_config(*words: str) -> Config:
    """The config of a command line: `load_config("preset=book", "fit.k=10")`."""
    return to_config(compose(to_overrides(words)), keys_of(words))


def read_changes(base: Config, words: Sequence[str]) -> dict[str, Any]:
    """Dotted key -> value, for words that change a run's config. They may refer to its keys."""
    if not words:
        return {}
    keys = keys_of(words)
    for key in keys:
        if key not in (*all_keys(), "eval.env") and not is_argument(key):
            raise unknown_key(key, all_keys())
    ConfigStore.instance().store("nfq_base", _pack(base.to_dict(), literal=True))
    values = _to_values(compose(to_overrides(words), "nfq_base"))
    return {key: functools.reduce(operator.getitem, key.split("."), values) for key in keys}


def compose(overrides: list[str], name: str = "config", folder: str | None = None) -> DictConfig:
    store_defaults()
    running = GlobalHydra.instance().hydra  # the caller may be a Hydra app itself
    GlobalHydra.instance().clear()
    try:
        with (
            hydra.initialize_config_dir(str(folder or conf_dir()), "nfq", "1.3"),
            hydra_errors(OSError, ValueError),  # those of a file that holds no mapping, or no text
        ):
            return hydra.compose(name, overrides, return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = running


def store_defaults() -> None:
    """The first entry in the defaults list of conf/config.yaml."""
    ConfigStore.instance().store("defaults", Config().to_dict())


def to_config(composed: DictConfig, given: Collection[str]) -> Config:
    """`given` are the keys of the command line."""
    values = _to_values(composed)
    if "preset" in values:
        raise InputError("A preset in a config folder needs the first line: # @package _global_")
    if "format" in values:
        raise InputError("To train again with a run's settings, say preset=RUN/config.yaml.")
    # To Hydra, a file's line `fit.k: 7` is a key of its own, which fit.k=3 does not override.
    values = {name: x for name, x in values.items() if not ("." in name and name in given)}
    return replace(Config(), flatten(values))


def _to_values(composed: DictConfig) -> dict[str, Any]:
    with hydra_errors():
        names = [name for name in composed if name != "hydra"]
        return {str(name): _unpack(composed[name]) for name in names}


@contextlib.contextmanager
def hydra_errors(*others: type[Exception]) -> Iterator[None]:
    kinds: tuple[type[Exception], ...]
    kinds = HydraException, OmegaConfBaseException, yaml.YAMLError, *others
    try:
        yield
    except kinds as error:
        raise InputError(str(error).split("\nConfig search path")[0].strip()) from None


def keys_of(words: Sequence[str]) -> list[str]:
    return [word.partition("=")[0].lstrip("+") for word in words]


def to_overrides(words: Sequence[str], sweeping: bool = False) -> list[str]:
    """The words in Hydra's grammar, with their keys checked."""
    given = keys_of(words)
    overrides = []
    for word, key in zip(words, given, strict=True):
        if key.startswith(("hydra", "~")):
            overrides.append(word)
            continue
        if "=" not in word:
            raise InputError(f"Expected KEY=VALUE, with no spaces around '=', not {word!r}.")
        if key not in (*all_keys(), *GROUPS, "eval.env") and not is_argument(key):
            raise unknown_key(key, [*all_keys(), *GROUPS])

        text = word.partition("=")[2]
        choices = quoting.split_at_commas(text) if sweeping else [text]
        if key in GROUPS:
            overrides.append(f"{key}={','.join(_group_choice(key, x, given) for x in choices)}")
            continue
        if not (sweeping and quoting.is_sweep_call(text)):
            text = ",".join(quoting.quote_value(key, choice) for choice in choices)
        key = ".".join(map(quoting.encode_key, key.split(".")))
        # ++ sets a key whether or not the user's own config file has it.
        if text.startswith("{"):  # Hydra would merge the mapping into the one before
            overrides += [f"++{key}=null", f"+{key}={text}"]
        else:
            overrides.append(f"++{key}={text}")
    return overrides


def _group_choice(group: str, choice: str, given: list[str]) -> str:
    """A choice by its name. The user's own file is put into the group, under a name for it."""
    choice = quoting.unquote(choice)
    if not choice.lower().endswith((".yaml", ".yml")):
        return choice
    path = Path(choice).expanduser()
    values = yaml_files.read(path)
    if group == "preset" and "format" in values:
        node = _pack(_settings_of_run(path, given), literal=True)
    else:
        node = _pack(nest(flatten(values), {}), literal=False)
    plain = re.sub(r"\W", "_", choice, flags=re.ASCII)[-60:]
    name = f"{plain}_{zlib.crc32(ascii(choice).encode()):08x}"
    package = "_global_" if group == "preset" else group
    ConfigStore.instance().store(name, node, group=group, package=package)
    return name


def _settings_of_run(path: Path, given: list[str]) -> dict[str, Any]:
    config, unsaved = saved.read_config(path)
    for name in unsaved:
        key = _STAND_INS.get(name, name)
        if not any(word.startswith(key) for word in given):
            raise InputError(f"The run of {path} had its {name} from Python. Add {key}=... too.")
    return replace(config, {"run_dir": None}).to_dict()


def _pack(value: Any, literal: bool) -> Any:
    """OmegaConf cannot hold a tuple, a set or a date, so those pass through it as bytes of YAML.

    `literal`: so does text that it would take for an interpolation.
    """
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _pack(inner, literal) for key, inner in value.items()}
    if isinstance(value, list):
        return [_pack(inner, literal) for inner in value]
    if isinstance(value, str) and not (literal and "${" in value):
        return value
    if value is None or isinstance(value, int | float):
        return value
    return yaml_files.dump(value).encode()


def _unpack(value: Any) -> Any:
    if OmegaConf.is_config(value):
        value = OmegaConf.to_container(value, resolve=True)
    if isinstance(value, dict):
        keys = (quoting.decode_keys(key) if isinstance(key, str) else key for key in value)
        return dict(zip(keys, map(_unpack, value.values()), strict=True))
    if isinstance(value, list):
        return [_unpack(inner) for inner in value]
    return yaml_files.load(value) if isinstance(value, bytes) else value
