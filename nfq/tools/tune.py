"""Hyperparameter search with Optuna. The study lives in SQLite, so it resumes."""

import functools
import sqlite3
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from nfq.base import files
from nfq.base.errors import InputError
from nfq.base.imports import require
from nfq.config import Config, replace, yaml_files
from nfq.config.keys import flatten
from nfq.run.trainer import Trainer

STUDY, PRESET = "study.db", "best.yaml"
TRIAL_STEPS = 10_000

# Key -> (low, high, whether the scale is logarithmic).
SPACE: dict[str, tuple[Any, Any, bool]] = {
    "optimizer.lr": (3e-4, 3e-2, True),
    "optimizer.weight_decay": (0.0, 0.4, False),
    "net.shrink": (0.03, 1.0, True),
    "fit.k": (5, 80, True),
    "fit.steps_per_target": (1, 40, True),
    "fit.advantage": (0.0, 0.9, False),
    "fit.n_step": (1, 5, False),
    "collect.epsilon": (0.05, 0.7, False),
    "collect.hold": (1, 32, True),
}


def merit(config: Config, report: Callable[[int, float], None] = lambda *_: None) -> np.ndarray:
    """For each seed, its best score so far averaged over the budget: early and high both count."""
    with Trainer(config) as trainer:
        progress, scores = trainer.progress, []
        while not trainer.finished:
            trainer.iterate()
            if progress.evaluated.max() == progress.iterations.max():
                scores.append(progress.best_score.copy())
                report(len(scores), float(np.mean(scores)))
        trainer.finish()
        # Seeds that solved early keep their score for the evaluations that they did not need.
        iterations, every = trainer.settings.stop.iterations, trainer.settings.eval.every
        planned = iterations // every if every and iterations < np.inf else 0
        scores += [progress.best_score] * max(int(planned) - len(scores), 1)
        return np.mean(scores, 0)


class Search:
    def __init__(self, base: Config, fixed: Collection[str], directory: Path) -> None:
        self.optuna = optuna = require("optuna", "tune")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.base, self.directory = base, directory
        with Trainer(base) as trainer:
            start = flatten(trainer.config.to_dict())
        skipped = () if start["collect.steps"] else ("collect.epsilon", "collect.hold")
        self.space = {key: span for key, span in SPACE.items() if key not in (*fixed, *skipped)}
        # The range always holds the starting point, which is trial 0.
        for key, (low, high, log) in self.space.items():
            self.space[key] = min(low, start[key]), max(high, start[key]), log
        connect = functools.partial(sqlite3.connect, directory / STUDY, check_same_thread=False)
        try:
            database = optuna.storages.RDBStorage(f"sqlite:///{STUDY}", {"creator": connect})
        except Exception as error:
            raise InputError(f"Cannot open {directory / STUDY}: {error!s:.200}") from None
        pruner = optuna.pruners.PercentilePruner(60, n_startup_trials=4, n_warmup_steps=4)
        self.study = optuna.create_study(
            storage=database,
            study_name="nfq",
            direction="maximize",
            pruner=pruner,
            load_if_exists=True,
        )
        settings = {key: x for key, x in start.items() if key not in ("run_dir", "threads")}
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
            self.study.enqueue_trial({key: start[key] for key in self.space})

    def _trials(self, *states: str) -> list[Any]:
        return [trial for trial in self.study.trials if trial.state.name in states]

    def run(self, trials: int, show: Callable[[str], None]) -> None:
        """Until the study has this many finished trials in all."""

        def tell(_: Any, trial: Any) -> None:
            outcome = (
                f"{trial.value:.5g}" if trial.state.name == "COMPLETE" else trial.state.name.lower()
            )
            show(f"trial {trial.number}: {outcome}  {words(trial.params)}")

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

        for key, (low, high, log) in self.space.items():
            suggest = trial.suggest_int if isinstance(high, int) else trial.suggest_float
            suggest(key, low, high, log=log)
        return float(merit(replace(self.base, trial.params), report).mean())

    def confirm(self, seeds: int) -> tuple[np.ndarray, np.ndarray]:
        """The merit of the winner and of the starting point, on seeds that no trial has seen."""
        if not self._trials("COMPLETE"):
            raise InputError("No trial has finished with a score. Raise tune.trials.")
        fresh = replace(
            self.base, {"seed": self.base.seed + self.base.num_seeds, "num_seeds": seeds}
        )
        return merit(replace(fresh, self.study.best_params)), merit(fresh)

    def write_preset(self, comment: str) -> Path:
        """Only the differences from the defaults, like the presets that ship."""
        defaults = flatten(Config().to_dict())
        preset: dict[str, Any] = {}
        winner = replace(self.base, self.study.best_params).to_dict()
        for key, value in flatten(winner).items():
            section, _, name = key.partition(".")
            if name and value != defaults.get(key):
                preset[section] = {**preset.get(section, {}), name: value}
        if self.base.init_from:
            preset["init_from"] = self.base.init_from
        text = f"# @package _global_\n# {comment}\n{yaml_files.dump(preset)}"
        files.write_text(self.directory / PRESET, text)
        return self.directory / PRESET


def words(settings: dict[str, Any]) -> str:
    return " ".join(f"{key}={value:.3g}" for key, value in settings.items())
