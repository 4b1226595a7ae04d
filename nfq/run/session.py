"""Runs a trainer inside a run folder: curves, checkpoints, policies and the summary."""

import contextlib
import json
import math
import shlex
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nfq import storage
from nfq.errors import InputError, NfqError
from nfq.policy import Policy
from nfq.run import folder
from nfq.run.curves import Curves
from nfq.run.display import Display
from nfq.run.signals import Signals
from nfq.trainer import Trainer

TRACED_ITERATIONS = 3


@dataclass
class Result:
    run_dir: Path
    summary: dict[str, Any]  # the same as summary.json

    @property
    def solved(self) -> bool:
        """Whether every seed has solved the task."""
        return all(seed["solved_at"] is not None for seed in self.summary["seeds"])

    def policy(self, seed: int | None = None, which: str = "best") -> Policy:
        return folder.load_policy(self.run_dir, seed, which)


class Session:
    """The caller holds the folder's lock."""

    def __init__(self, trainer: Trainer, run: Path, display: Display) -> None:
        self.trainer, self.run, self.display = trainer, run, display
        self.seeds = range(trainer.config.seed, trainer.config.seed + trainer.config.num_seeds)
        self.metrics_size = 0

    def restore(self) -> None:
        path, trainer = self.run / folder.CHECKPOINT, self.trainer
        if not path.exists():
            if (self.run / folder.SUMMARY).exists():
                raise InputError(f"{path} is missing, so the run cannot go on. Its policies load.")
            return
        meta, state = storage.load(path, "checkpoint")
        if meta.get("log") != self._fingerprint():
            raise InputError(
                "The log has changed since this run began. To train on with other logs, start a "
                f"new run with init_from={shlex.quote(str(self.run))}."
            )
        try:
            lost = trainer.load_state(state)
            trainer.watch.seconds.update(meta["seconds"])
            self.metrics_size = meta["metrics_size"]
        except (KeyError, ValueError) as error:
            raise InputError(f"{path} does not fit this run's config: {error}.") from None
        if meta["threshold"] < trainer.problem.threshold:
            trainer.progress.solved_at[:] = -1
        if not trainer.finished and (self.run / folder.SUMMARY).exists():
            self._keep_closing_bests()
        if lost:
            self.display.warn(
                f"{lost} running episodes could not be restored from their seeds and actions. "
                "Going on from fresh episodes."
            )

    def _keep_closing_bests(self) -> None:
        """The checkpoint does not know a best policy that the closing evaluation found."""
        summary, kept = folder.read_summary(self.run), []
        name = f"best_at_{summary['iterations']}.npz"
        for seed, known in zip(summary["seeds"], self.trainer.progress.best_score, strict=True):
            score = seed.get("best_estimate", seed["best_return"])
            if score is not None and not score <= known:
                kept.append(folder.seed_dir(self.run, seed["seed"]) / name)
                folder.load_policy(self.run, seed["seed"]).save(kept[-1])
        if kept:
            self.display.warn(
                "The run goes on as if it had never stopped, so its closing evaluation no longer "
                f"counts. Each best policy that it found is kept, as in {kept[0]}."
            )

    def _fingerprint(self) -> int | None:
        return self.trainer.problem.offline.fingerprint if self.trainer.problem.offline else None

    def train(self, settings: dict[str, Any]) -> Result:
        trainer, config = self.trainer, self.trainer.config
        self.curves = Curves(self.run, self.seeds, settings, self.metrics_size)
        self._snapshot()
        saved, done = time.monotonic(), 0
        with Signals() as signals, self.display, self._saving_on_failure():
            while not trainer.finished:
                trainer.watch.tracing = config.profile and done < TRACED_ITERATIONS
                with signals.allowed():
                    records = trainer.iterate()
                self.curves.add(records)
                self._snapshot()
                self.display.update(records)
                done += 1
                if time.monotonic() - saved >= config.checkpoint_seconds:
                    self._save_checkpoint()
                    self._save_results()
                    saved = time.monotonic()
            # The closing evaluation is off the schedule. It stays out of the checkpoint, so that
            # a run with a longer budget later goes on as if it had never stopped.
            self._save_checkpoint()
            with signals.allowed():
                records = trainer.finish()
            self.curves.add(records)
            self.display.update(records)
            self.curves.flush()
            return Result(self.run, self._save_results())

    @contextlib.contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            try:
                self._save_checkpoint()
                self.trainer.progress.load(self.state)
                self._save_results()
                outcome = "The run is saved."
            except NfqError:
                outcome = "The last good checkpoint, if there is one, is kept."
            error.add_note(f"{outcome} Continue with: nfq resume {shlex.quote(str(self.run))}")
            raise

    def _snapshot(self) -> None:
        meta = {
            "seconds": dict(self.trainer.watch.seconds),
            "metrics_size": self.curves.size,
            "threshold": self.trainer.problem.threshold,
            "log": self._fingerprint(),
        }
        self.state, self.meta = self.trainer.state(), meta

    def _save_checkpoint(self) -> None:
        self.curves.flush(durable=True)
        storage.save(
            self.run / folder.CHECKPOINT, "checkpoint", self.meta, self.state, durable=True
        )

    def _save_results(self) -> dict[str, Any]:
        for seed in self.seeds:
            for which in "best", "last":
                path = folder.seed_dir(self.run, seed) / f"{which}.npz"
                self.trainer.policy(seed, which).save(path)
        if self.trainer.config.profile:
            storage.write_text(self.run / folder.TRACE, json.dumps(self.trainer.watch.trace()))
        summary = summarise(self.trainer)
        storage.write_text(self.run / folder.SUMMARY, json.dumps(summary, indent=1) + "\n")
        return summary


def summarise(trainer: Trainer) -> dict[str, Any]:
    progress, choice, seeds = trainer.progress, trainer.fitter.choice, []
    kind = "return" if trainer.evaluator else "estimate"
    for at in range(trainer.config.num_seeds):
        seeds.append(
            {
                "seed": trainer.config.seed + at,
                "steps": int(trainer.steps(at)),
                "solved_at": int(progress.solved_at[at]) if progress.solved[at] else None,
                "best_return": None,
                "last_return": None,
                f"best_{kind}": _finite(progress.best_score[at]),
                f"last_{kind}": _finite(progress.last_score[at]),
                "diverged": bool(progress.diverged[at]),
            }
        )
    return {
        "format": storage.FORMAT,
        "engine": choice.name,
        "threads": choice.threads,
        "iterations": int(progress.iterations.max()),
        "threshold": _finite(trainer.problem.threshold),
        "seconds": {"total": 0.0, "collect": 0.0, "fit": 0.0, "eval": 0.0, **trainer.watch.seconds},
        "seeds": seeds,
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
