"""A local Minari dataset. Nothing is downloaded, and its environment is never made."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from nfq.base.errors import InputError
from nfq.base.imports import require
from nfq.config import DataConfig
from nfq.data.arrays import from_columns
from nfq.data.table import Table, check_size


def minari_folder(dataset_id: str) -> Path:
    root = os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")
    folder = Path(os.path.expanduser(root), dataset_id)
    if not folder.is_dir():
        raise InputError(
            f"There is no Minari dataset at {folder}.\n"
            f"Get it with `minari download {dataset_id}`, or set MINARI_DATASETS_PATH."
        )
    return folder


def read_minari(folder: Path, config: DataConfig) -> Table:
    data = next((d for d in (folder / "data", folder) if (d / "metadata.json").is_file()), None)
    if data is None:
        raise InputError(f"{folder} is a folder, and not a Minari dataset. Name the files in it.")
    minari = require("minari", "minari")
    parts = defaultdict(list)
    try:
        metadata = json.loads((data / "metadata.json").read_bytes())
        if not {"observation_space", "action_space"} <= metadata.keys():
            # Minari would make the environment, running code that the dataset names, to learn them.
            raise ValueError("its metadata.json lacks the observation or action space")
        dataset = minari.MinariDataset(data)
        for episode in dataset.iterate_episodes():
            width = 0
            for name, values in _columns(episode, config):
                parts[name].append(values)
                width += values[:1].size
            check_size(str(folder), cells=dataset.total_steps * width)
        columns = [(name, np.concatenate(values)) for name, values in parts.items()]
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{folder}: {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError, AssertionError, OSError) as error:
        raise InputError(f"{folder} cannot be read as a Minari dataset: {error}") from None
    table = from_columns(str(folder), columns, config)
    if not config.literal:
        table.categorical = list(_labelled("obs", dataset.observation_space))
    return table


def _labelled(name: str, space: spaces.Space) -> Iterator[str]:
    """The columns of a space that hold labels."""
    if isinstance(space, spaces.Discrete):
        yield name
    elif isinstance(space, spaces.MultiDiscrete):
        yield from (f"{name}_{at}" for at in range(space.nvec.size))
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for part, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _labelled(f"{name}_{part}", inner)


def _columns(episode: Any, config: DataConfig) -> Iterator[tuple[str, np.ndarray]]:
    steps = len(episode.rewards)
    yield "episode", np.full(steps, episode.id)
    for name, values in _leaves("obs", episode.observations):
        if len(values) != steps + 1:
            raise ValueError(
                f"episode {episode.id} has {steps} steps and {len(values)} observations, "
                f"not {steps + 1}"
            )
        yield name, values[:-1]
        yield f"next_{name}", values[1:]
    if isinstance(episode.actions, dict | tuple):
        raise ValueError("its actions are a Dict or a Tuple, and not numbers or vectors")
    per_step = {
        config.action if isinstance(config.action, str) else "action": episode.actions,
        config.reward: episode.rewards,
        "terminated": episode.terminations,
        "truncated": episode.truncations,
    }
    for name, values in per_step.items():
        if len(values) != steps:
            raise ValueError(f"episode {episode.id} has {steps} steps and {len(values)} of {name}")
        yield name, np.asarray(values)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict | tuple):
        for part, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}_{part}", inner)
    else:
        yield name, np.asarray(value)
