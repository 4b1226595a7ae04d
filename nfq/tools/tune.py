"""Hyperparameter search with Optuna. The study lives in SQLite, so it resumes."""

import contextlib
import math
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nfq.base import files
from nfq.base.errors import InputError, NfqError
from nfq.base.imports import require
from nfq.config import Config, replace, yaml_files
from nfq.config.compose import keys_of, load_config
from nfq.config.keys import as_text, flatten, nest
from nfq.run import folder
from nfq.run.trainer import Trainer
from nfq.tools.search_space import Space, Span, default_space

STUDY, PRESET = "study.db", "best.yaml"
TRIAL_STEPS = 10_000


def trial_config(fixed: list[str], params: dict[str, Any]) -> Config:
    config = load_config(*fixed, *(f"{key}={value}" for key, value in params.items()))
    folder.take_code_of_start(config)
    if not (config.stop.steps or config.stop.iterations or config.stop.minutes):
        config.stop.steps = TRIAL_STEPS
    return config


def merit(config: Config, report: Callable[[int, float], None] = lambda *_: None) -> np.ndarray:
    """For each seed, the mean of its final return and its curve: early and high both count.

    The curve is of each check's own score. The highest so far would reward noise.
    """
    with Trainer(config) as trainer:
        progress, curve = trainer.progress, []
        while not trainer.finished:
            trainer.iterate()
            if progress.evaluated.all():
                curve.append(progress.last_score.copy())
                report(len(curve), float(np.mean(curve)))
        trainer.finish()
        final = progress.final.best if progress.final else progress.last_score
        # Seeds that stopped early keep their return for the iterations that they did not need.
        planned = trainer.config.most_iterations
        spared = int(planned - progress.iterations.max()) if planned < np.inf else 0
        curve += [final] * max(spared, 1)
        return (np.mean(curve, 0) + final) / 2


@contextlib.contextmanager
def open_database(directory: Path) -> Iterator[Any]:
    """The study's. A failure of it, such as a full disk, becomes a message."""
    optuna = require("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    from optuna.exceptions import StorageInternalError
    from sqlalchemy.exc import OperationalError

    connections = contextlib.ExitStack()

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(directory / STUDY, check_same_thread=False)
        return connections.enter_context(contextlib.closing(connection))

    try:
        database = optuna.storages.RDBStorage(f"sqlite:///{STUDY}", {"creator": connect})
    except Exception as error:
        connections.close()
        raise InputError(f"Cannot open {directory / STUDY}: {error!s:.200}") from None
    try:
        yield database
    except (StorageInternalError, OperationalError) as error:
        raise NfqError(f"Cannot write {directory / STUDY}: {error.__cause__!s:.200}") from None
    finally:
        database.remove_session()
        database.engine.dispose()
        connections.close()


class Search:
    """`fixed` are words of a command line, which every trial begins with."""

    def __init__(self, fixed: list[str], swept: Space, directory: Path, database: Any) -> None:
        self.optuna = optuna = require("optuna", "tune")
        self.directory = directory
        self.base = trial_config(fixed, {})
        with Trainer(self.base) as trainer:
            start = flatten(trainer.config.to_dict())
        defaults = default_space(start, [*keys_of(fixed), *swept], swept)
        self.space = swept | defaults
        self.fixed = [*fixed, *_kept_words(start, defaults, swept)]
        pruner = optuna.pruners.PercentilePruner(60, n_startup_trials=4, n_warmup_steps=4)
        self.study = optuna.create_study(
            storage=database,
            study_name="nfq",
            direction="maximize",
            pruner=pruner,
            load_if_exists=True,
        )
        settings = {key: x for key, x in start.items() if key not in ("run_dir", "threads")}
        settings["the ranges"] = repr(swept)
        before = self.study.user_attrs.get("settings", settings)
        if changed := [key for key in before if before[key] != settings.get(key)]:
            raise InputError(
                f"The search in {directory} began with {changed[0]}={before[changed[0]]}. Give the "
                "same settings to continue it, or another run_dir."
            )
        self.study.set_user_attr("settings", settings)
        for trial in self._trials("RUNNING"):  # left by a process that was killed
            self.study.tell(trial.number, state=optuna.trial.TrialState.FAIL)
        if not self._trials("COMPLETE", "WAITING"):
            first = {
                key: start[key] if isinstance(dimension, Span) else as_text(start[key])
                for key, dimension in defaults.items()
            }
            self.study.enqueue_trial(first)

    def _trials(self, *states: str) -> list[Any]:
        return [trial for trial in self.study.trials if trial.state.name in states]

    def run(self, trials: int, show: Callable[[str], None]) -> None:
        """Until the study has this many finished trials in all."""

        def tell(_: Any, trial: Any) -> None:
            outcome = (
                f"{trial.value:.5g}" if trial.state.name == "COMPLETE" else trial.state.name.lower()
            )
            refusal = trial.user_attrs.get("refusal", "")
            show(f"trial {trial.number}: {outcome}{refusal}  {words(trial.params)}")

        done = len(self._trials("COMPLETE", "PRUNED"))
        self.study.sampler = self.optuna.samplers.TPESampler(
            seed=(self.base.seed + len(self.study.trials)) % 2**32
        )
        self.study.optimize(self._objective, max(trials - done, 0), callbacks=[tell])

    def _objective(self, trial: Any) -> float:
        def report(step: int, value: float) -> None:
            trial.report(value, step)
            if trial.should_prune():
                raise self.optuna.TrialPruned

        for key, dimension in self.space.items():
            if not isinstance(dimension, Span):
                trial.suggest_categorical(key, dimension)
            elif isinstance(dimension.high, int):
                trial.suggest_int(key, *dimension[:2], log=dimension.log, step=dimension.step or 1)
            else:
                trial.suggest_float(key, *dimension[:2], log=dimension.log)
        try:
            return float(merit(trial_config(self.fixed, trial.params), report).mean())
        except InputError as error:  # these values do not go together, but others may
            trial.set_user_attr("refusal", f" ({error})")
            return math.nan

    @property
    def winner(self) -> Config:
        return trial_config(self.fixed, self.study.best_params)

    def confirm(self, seeds: int) -> tuple[np.ndarray, np.ndarray]:
        """The merit of the winner and of the starting point, on seeds that no trial has seen."""
        if not self._trials("COMPLETE"):
            raise InputError("No trial has finished with a score. Raise tune.trials.")
        first = self.base.seed + self.base.num_seeds
        together = 1 if self.base.env.single else seeds
        runs = [{"seed": x, "num_seeds": together} for x in range(first, first + seeds, together)]

        def merits(config: Config) -> np.ndarray:
            return np.concatenate([merit(replace(config, run)) for run in runs])

        return merits(self.winner), merits(self.base)

    def write_preset(self, comment: str) -> Path:
        """Only the differences from the defaults, like the presets that ship."""
        defaults = flatten(Config().to_dict())
        changes = {
            key: value
            for key, value in flatten(self.winner.to_dict()).items()
            if ("." in key or key in ("actions", "init_from")) and value != defaults[key]
        }
        preset = nest(changes, {})
        text = f"# @package _global_\n# {comment}\n{yaml_files.dump(preset)}"
        files.write_text(self.directory / PRESET, text)
        return self.directory / PRESET


def _kept_words(start: dict[str, Any], searched: Space, swept: Space) -> list[str]:
    """Setting either of two keys would change the default of another."""
    followers = {"fit.gamma": "fit.shorten", "fit.n_step": "fit.n_step_from"}
    if "collect.novelty" in swept:  # fit.shorten needs its counts
        del followers["fit.gamma"]
    kept = [follower for key, follower in followers.items() if key in searched]
    return [f"{key}={as_text(start[key])}" for key in kept if start[key] and key not in swept]


def words(settings: dict[str, Any]) -> str:
    texts = {key: f"{x:.3g}" if isinstance(x, float) else str(x) for key, x in settings.items()}
    return " ".join(f"{key}={text.replace(', ', ',')}" for key, text in texts.items())
