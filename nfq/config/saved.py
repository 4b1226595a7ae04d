"""A run's config.yaml. docs/runs.md has the format."""

from pathlib import Path
from typing import NamedTuple

import yaml

from nfq.base import archive, files
from nfq.base.errors import InputError
from nfq.config import yaml_files
from nfq.config.keys import all_fields, flatten, replace
from nfq.config.schema import Config
from nfq.config.section import LARGEST_COUNT

# Keys that an older run lacks, with the values that reproduce it. These never follow the defaults.
ADDED_KEYS: dict[str, object] = {
    "env.wrappers": [],
    "env.single": False,
    "env.mask_method": None,
    "net.layer_norm": False,
    "fit.target": "current",
    "fit.cut_returns": False,
    "fit.batch_share": 1.0,
    "eval.env.id": None,
    "eval.env.kwargs": {},
    "eval.env.wrappers": None,
    "stop.patience": None,
    "data.encoding": None,
    "data.mask": None,
    "actions": "discrete",
    "fit.recency": 1.0,
    "fit.huber": 0.0,
    "fit.actor_rate": 1.0,
    "fit.target_noise": 0.0,
    "collect.max_epsilon": 1.0,
    "fit.n_step_from": 0,
    "data.literal": True,
    "data.evidence": 0,
    "collect.random_steps": 0,
    "env.lives": None,
    "net.conv": None,
    "net.module": None,
    "fit.precision": "float32",
    "data.terminated": None,
    "data.truncated": None,
    "data.episode": None,
    "data.time": None,
    "data.period": None,
    "data.missing": "refuse",
    "data.where": {},
    "plant.track": {},
    "plant.given": [],
    "plant.limits": {},
    "plant.weights": {},
    "plant.wear": 0.0,
    "plant.penalty": 10.0,
    "plant.max_move": None,
    "plant.horizon": None,
    "plant.margin": 1.0,  # but see `read_config`, for a plant
    "plant.min_dwell": None,
    "data.shift": {},
}
# Keys that an older run may have set beyond today's upper limit, which then serves as well.
CAPPED_KEYS = (
    *("env.levels", "fit.n_step", "fit.batch_size", "fit.anneal_steps", "collect.epsilon_steps"),
    *("collect.hold", "collect.search", "collect.timeout", "eval.every", "eval.max_steps"),
    *("stop.steps", "stop.iterations", "stop.patience", "data.evidence", "threads"),
)
# Keys that may hold Python objects.
OPEN_KEYS = (
    "env.kwargs",
    "env.wrappers",
    "eval.env.kwargs",
    "eval.env.wrappers",
    "data.reward_fn",
    "net.module",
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
    settings = ADDED_KEYS | flatten(values)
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
    left_out = [key for key in OPEN_KEYS if not _is_yaml(settings[key])]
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
