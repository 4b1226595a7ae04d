"""Starting and resuming a run. Nothing is written until the config and the task are known good."""

from collections.abc import Mapping
from pathlib import Path

from nfq.base import files, shell
from nfq.base.errors import InputError
from nfq.base.files import AnyPath
from nfq.config import Config, replace
from nfq.config.keys import declared, flatten
from nfq.config.saved import write_config
from nfq.envs.base import EnvFn
from nfq.run import folder
from nfq.run.session import OnIteration, Result, Session
from nfq.run.signals import keeping_handlers_errors
from nfq.run.trainer import Trainer

BUDGETS = ("stop.steps", "stop.iterations", "stop.minutes")


def train(
    config: Config | None = None,
    *,
    env_fn: EnvFn | None = None,
    dataset: object = None,
    verbose: bool = False,
    on_iteration: OnIteration | None = None,
) -> Result:
    """Train into a new run folder.

    `env_fn` makes one Gymnasium environment, in place of `env.id`. `dataset` is a DataFrame or a
    dict of arrays, in place of `data.path`. `on_iteration` gets each iteration's records, and
    returns True to stop the run.
    """
    config = Config() if config is None else config
    if not isinstance(config, Config):
        raise InputError(f"train takes an nfq.Config(...), not {config!r:.80}.")
    _check_callback(on_iteration)
    if env_fn is not None:
        config = replace(config, {"env.id": None})
    run = Path(config.run_dir).expanduser() if config.run_dir else None
    if run:
        _check_unused(run)
    with (
        keeping_handlers_errors(),
        Trainer(config, env_fn, dataset, _verbose=verbose) as trainer,
    ):
        if run:
            with files.writing(run):
                run.mkdir(parents=True, exist_ok=True)
        else:
            run = folder.new_folder(trainer.config.env.id or ("env" if env_fn else "log"))
        with folder.locked(run):
            _check_unused(run)
            saved = write_config(run / folder.CONFIG, trainer.config, _given(env_fn, dataset))
            return Session(trainer, run, verbose).train(saved, on_iteration)


def resume(
    run_dir: AnyPath,
    changes: Mapping[str, object] | None = None,
    *,
    env_fn: EnvFn | None = None,
    dataset: object = None,
    verbose: bool = False,
    on_iteration: OnIteration | None = None,
) -> Result:
    """Continue a run. `changes` maps dotted keys to values; a new budget replaces the old ones."""
    _check_callback(on_iteration)
    run = folder.find(run_dir)
    with keeping_handlers_errors(), folder.locked(run):
        config = _changed_config(run, dict(changes or {}), _given(env_fn, dataset))
        checkpoint = run / folder.CHECKPOINT if (run / folder.CHECKPOINT).exists() else None
        with Trainer(config, env_fn, dataset, _checkpoint=checkpoint, _verbose=verbose) as trainer:
            session = Session(trainer, run, verbose)
            session.restore()
            saved = write_config(run / folder.CONFIG, trainer.config, _given(env_fn, dataset))
            return session.train(saved, on_iteration)


def _check_callback(on_iteration: object) -> None:
    if not (on_iteration is None or callable(on_iteration)):
        raise InputError(
            f"on_iteration must be a function of the records, not {on_iteration!r:.80}."
        )


def _given(env_fn: EnvFn | None, dataset: object) -> list[str]:
    arguments = {"env_fn": env_fn, "dataset": dataset}
    return [name for name, value in arguments.items() if value is not None]


def _changed_config(run: Path, changes: dict[str, object], objects: list[str]) -> Config:
    saved, unsaved = folder.read_config(run), folder.unsaved_settings(run)
    if changes.get("stop.steps") and not saved.collect.steps:
        raise InputError(
            "This run learns from a log and collects no steps, so stop.steps cannot extend it. "
            "Set stop.iterations or stop.minutes."
        )
    if any(key in changes for key in BUDGETS):
        changes = dict.fromkeys(BUDGETS) | changes
    config = replace(saved, changes)

    before = flatten(saved.to_dict())
    may_change = {*declared("resumable"), *unsaved}
    start_anew = f"start a new one with init_from={shell.quote(run)}."
    for key, value in flatten(config.to_dict()).items():
        if value != before[key] and key not in may_change:
            raise InputError(
                f"{key} cannot change in mid-run. To go on from this run's policy with other "
                f"settings, {start_anew}"
            )
    if config.optimizer.name == "rprop" and config.optimizer.lr != saved.optimizer.lr:
        raise InputError(
            "For Rprop, optimizer.lr is only the first step size, so it cannot change in mid-run. "
            f"To go on from this run's policy with another, {start_anew}"
        )
    missing = [name for name in unsaved if name not in objects and changes.get(name) is None]
    if missing:
        raise InputError(
            f"This run was started from Python with {' and '.join(missing)}, which cannot be "
            "saved. Continue it there, and give nfq.resume the same."
        )
    return config


def _check_unused(run: Path) -> None:
    name = shell.quote(run)
    if (run / folder.CONFIG).exists():
        raise InputError(f"{run} holds a run. Choose another run_dir, or use: nfq resume {name}")
    outputs = folder.METRICS, folder.SUMMARY, folder.CHECKPOINT, folder.TRACE
    taken = *outputs, "seed_*", f"{folder.FRAMES}/*_*_*.npz"
    if run.is_file() or any(any(run.glob(pattern)) for pattern in taken):
        raise InputError(f"{run} holds files that a run would overwrite. Choose another run_dir.")
