"""Starting and resuming a run. Nothing is written until the config and the task are known good."""

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from nfq import storage
from nfq.config import Config, dialect, replace
from nfq.config.words import flatten
from nfq.errors import InputError
from nfq.run import folder
from nfq.run.display import Display
from nfq.run.session import Result, Session
from nfq.trainer import Trainer

BUDGETS = ("stop.steps", "stop.iterations", "stop.minutes")
# What may change in mid-run. The other keys shape the saved state or give it its meaning.
ADJUSTABLE = (
    *("stop.", "eval.", "device", "threads", "checkpoint_seconds", "profile", "optimizer.lr"),
    *("fit.engine", "fit.cuda_graph", "collect.workers", "collect.timeout", "collect.epsilon"),
    *("data.path", "data.reward_fn"),  # a log may have moved; its content is checked
)


def train(
    config: Config | None = None,
    *,
    env_fn: Callable[[], Any] | None = None,
    dataset: Any = None,
    verbose: bool = False,
) -> Result:
    """Train into a new run folder.

    `env_fn` makes one Gymnasium environment, in place of `env.id`. `dataset` is a DataFrame or a
    dict of arrays, in place of `data.path`.
    """
    config = Config() if config is None else config
    if not isinstance(config, Config):
        raise InputError(f"train takes an nfq.Config(...), not {config!r:.80}.")
    if env_fn:
        config = replace(config, {"env.id": None})
    if config.run_dir:
        _check_unused(Path(config.run_dir).expanduser())
    with Trainer(config, env_fn, dataset) as trainer:
        if config.run_dir:
            run = Path(config.run_dir).expanduser()
            with storage.writing(run):
                run.mkdir(parents=True, exist_ok=True)
        else:
            run = folder.new_folder(trainer.config.env.id or ("env" if env_fn else "log"))
        with folder.locked(run):
            _check_unused(run)
            settings = _write_config(run, trainer.config, env_fn, dataset)
            return Session(trainer, run, Display(trainer, verbose)).train(settings)


def resume(
    run_dir: folder.AnyPath,
    changes: Mapping[str, Any] | None = None,
    *,
    env_fn: Callable[[], Any] | None = None,
    dataset: Any = None,
    verbose: bool = False,
) -> Result:
    """Continue a run. `changes` maps dotted keys to values; a new budget replaces the old ones."""
    run, changes = folder.find(run_dir), dict(changes or {})
    with folder.locked(run):
        saved = folder.read_config(run)
        if changes.get("stop.steps") and not saved.collect.steps:
            raise InputError(
                "This run learns from a log and collects no steps, so stop.steps cannot extend it. "
                "Set stop.iterations or stop.minutes."
            )
        cleared = dict.fromkeys(BUDGETS if set(BUDGETS) & set(changes) else ())
        config, before = replace(saved, cleared | changes), flatten(saved.to_dict())
        unsaved = folder.unsaved_settings(run)
        for key, value in flatten(config.to_dict()).items():
            if value != before[key] and not key.startswith((*ADJUSTABLE, *unsaved)):
                raise InputError(
                    f"{key} cannot change in mid-run. To go on from this run's policy with other "
                    f"settings, start a new one with init_from={shlex.quote(str(run))}."
                )
        given = {"env_fn": env_fn, "dataset": dataset, **changes}
        if missing := [name for name in unsaved if given.get(name) is None]:
            raise InputError(
                f"This run was started from Python with {' and '.join(missing)}, which cannot be "
                "saved. Continue it there, and give nfq.resume the same."
            )
        restoring = (run / folder.CHECKPOINT).exists()
        with Trainer(config, env_fn, dataset, _restoring=restoring) as trainer:
            session = Session(trainer, run, Display(trainer, verbose))
            session.restore()
            return session.train(_write_config(run, trainer.config, env_fn, dataset))


def _check_unused(run: Path) -> None:
    name = shlex.quote(str(run))
    if (run / folder.CONFIG).exists():
        raise InputError(f"{run} holds a run. Choose another run_dir, or use: nfq resume {name}")
    taken = folder.METRICS, folder.SUMMARY, folder.CHECKPOINT, folder.TRACE, "seed_*"
    if run.is_file() or any(any(run.glob(pattern)) for pattern in taken):
        raise InputError(f"{run} holds files that a run would overwrite. Choose another run_dir.")


def _write_config(run: Path, config: Config, env_fn: Any, dataset: Any) -> dict[str, Any]:
    """Returns the settings as written. Python objects are only named, under `unsaved`."""
    values, given = config.to_dict(), {"env_fn": env_fn, "dataset": dataset}
    unsaved = [name for name, value in given.items() if value is not None]
    values["env"]["kwargs"] = {
        name: x.item() if isinstance(x, np.generic) else x for name, x in config.env.kwargs.items()
    }
    for section, key in ("env", "kwargs"), ("data", "reward_fn"):
        try:
            dialect.dump(values[section][key])
        except yaml.YAMLError:
            values[section][key] = {} if key == "kwargs" else None
            unsaved.append(f"{section}.{key}")
    header = {"format": storage.FORMAT, "unsaved": unsaved}
    storage.write_text(run / folder.CONFIG, dialect.dump(header | values), durable=True)
    return flatten({**values, "run_dir": str(run)})
