"""A run's config.yaml. docs/runs.md has the format."""

from pathlib import Path
from typing import NamedTuple

import yaml

from nfq.base import archive, files
from nfq.base.errors import InputError
from nfq.config import yaml_files
from nfq.config.keys import all_fields, all_keys, declared, flatten, replace
from nfq.config.schema import Config
from nfq.config.section import LARGEST_COUNT

# Keys that an older run may have set beyond today's upper limit, which then serves as well.
CAPPED_KEYS = (
    *("env.levels", "fit.n_step", "fit.batch_size", "fit.anneal_steps", "collect.epsilon_steps"),
    *("collect.hold", "collect.search", "collect.timeout", "eval.every", "eval.max_steps"),
    *("stop.steps", "stop.iterations", "stop.patience", "data.evidence", "threads"),
)


class SavedConfig(NamedTuple):
    config: Config
    unsaved: list[str]  # what the run was given as Python objects, which YAML cannot hold


def read_config(path: Path) -> SavedConfig:
    values = yaml_files.read(path)
    version = values.pop("format", None)
    if not isinstance(version, int):
        raise InputError(f"{path} is not the config of an nfq run: it has no format.")
    archive.check_format(path, version)
    unsaved = list(values.pop("unsaved", ()))
    settings = declared("older") | flatten(values)
    if version < 3 and any(key.startswith("plant.track") and x for key, x in settings.items()):
        settings["plant.margin"] = None  # it was trained in another model
    for key in CAPPED_KEYS:
        if isinstance(value := settings.get(key), int | float):
            settings[key] = min(value, all_fields()[key].metadata.get("at_most", LARGEST_COUNT))
    return SavedConfig(replace(Config(), settings), unsaved)


def write_config(path: Path, config: Config, objects: list[str]) -> Config:
    """`objects` names the arguments, such as env_fn, that were given beside the config.

    Returns the config as it was written.
    """
    defaults = flatten(Config().to_dict())
    settings = flatten(config.to_dict())
    may_hold_objects = [key for key, kind in all_keys().items() if "Any" in str(kind)]
    left_out = [key for key in may_hold_objects if not _is_yaml(settings[key])]
    config = replace(config, {key: defaults[key] for key in left_out})
    header = {"format": archive.FORMAT, "unsaved": objects + left_out}
    files.write_text(path, yaml_files.dump(header | config.to_dict()), durable=True)
    return config


def _is_yaml(value: object) -> bool:
    try:
        yaml_files.dump(value)
    except yaml.YAMLError:
        return False
    return True
