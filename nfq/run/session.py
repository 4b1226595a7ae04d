"""Runs a trainer inside a run folder: curves, checkpoints, policies and the summary."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from nfq.base import archive, files, shell
from nfq.base.errors import InputError, NfqError
from nfq.config import Config
from nfq.config.keys import flatten
from nfq.networks.module_source import Trust
from nfq.policy.file import read_policy
from nfq.policy.policy import Policy
from nfq.replay.frames import FrameBuffer
from nfq.run import folder
from nfq.run.checkpoint import Checkpoint, restore
from nfq.run.curves import Curves
from nfq.run.display import Display
from nfq.run.frame_files import FrameFiles
from nfq.run.signals import Signals
from nfq.run.trainer import Trainer
from nfq.training.records import Record, Score, SeedSummary, Summary, finite

TRACED_ITERATIONS = 3
# For a file that another program has open, when the run has ended.
WAIT_SECONDS, RETRY_SECONDS = 60, 0.2

Saved = TypeVar("Saved")

OnIteration = Callable[[list[Record]], object]


@dataclass
class Result:
    run_dir: Path
    summary: Summary  # the same as summary.json
    _trust: Trust = field(default=Trust(), repr=False, compare=False)
    _scores: Mapping[int, Score] = field(default_factory=dict, repr=False, compare=False)

    @property
    def solved(self) -> bool:
        """Whether every seed has solved the task."""
        return all(seed["solved_at"] is not None for seed in self.summary["seeds"])

    def policy(self, seed: int | None = None, which: str = "best") -> Policy:
        return read_policy(folder.policy_path(self.run_dir, seed, which), self._trust)


class Session:
    """Trains a run from its start or its checkpoint. The caller holds the folder's lock."""

    def __init__(self, trainer: Trainer, run: Path, verbose: bool) -> None:
        self.trainer, self.run = trainer, run
        self.display = Display(trainer, verbose)
        first = trainer.config.seed
        self.seeds = range(first, first + trainer.config.num_seeds)
        self.metrics_size = 0
        self.scores: Mapping[int, Score] = {}  # of each seed's best policy
        self.trust = Trust(module=trainer.config.net.module, method=trainer.config.fit.method)
        self.frame_files = None
        if isinstance(trainer.fitter.buffer, FrameBuffer):
            self.frame_files = FrameFiles(run / folder.FRAMES, trainer.fitter.buffer)

    def restore(self) -> None:
        path = self.run / folder.CHECKPOINT
        if not path.exists():
            if (self.run / folder.SUMMARY).exists():
                raise InputError(f"{path} is missing, so the run cannot go on. Its policies load.")
            return
        self.metrics_size, lost_episodes = restore(path, self.trainer, self.frame_files)
        if not self.trainer.finished and self._may_have_closed():
            self._keep_closing_bests()
        if lost_episodes:
            self.display.warn(
                f"{lost_episodes} running episodes could not be restored from their seeds and "
                "actions. Going on from fresh episodes."
            )

    def _may_have_closed(self) -> bool:
        """Whether the saved policies come from a closing evaluation at the checkpoint."""
        try:
            summary = folder.read_summary(self.run)
        except InputError:  # it is missing or damaged, and will be written anew
            return True
        is_over = any(
            x.get("best_estimate", x["best_return"]) is not None for x in summary["seeds"]
        )
        return is_over and summary["iterations"] == self.trainer.progress.iterations.max()

    def _keep_closing_bests(self) -> None:
        """The checkpoint does not know a best policy that the closing evaluation found."""
        progress, kept = self.trainer.progress, []
        for position, seed in enumerate(self.seeds):
            directory = folder.seed_dir(self.run, seed)
            with contextlib.suppress(InputError):  # a damaged policy is written anew
                saved = read_policy(directory / "best.npz", self.trust)
                if not np.array_equal(saved.params.weights[0], progress.best.weights[position]):
                    kept.append(directory / f"best_at_{progress.iterations.max()}.npz")
                    saved.save(kept[-1])
        if kept:
            self.display.warn(
                "The run goes on as if it had never stopped, so its closing evaluation no longer "
                f"counts. Each best policy that it found is kept, as in {kept[0]}."
            )

    def train(self, saved_config: Config, on_iteration: OnIteration | None) -> Result:
        trainer, config = self.trainer, self.trainer.config
        hyperparameters = flatten(saved_config.to_dict()) | {"run_dir": str(self.run)}
        self.curves = Curves(self.run, self.seeds, hyperparameters, self.metrics_size)
        self.checkpoint = Checkpoint.of(trainer, self.curves.size, self.frame_files)
        saved_at, iterations = time.monotonic(), 0
        with Signals() as signals, self.display, self._saving_on_failure():
            if self.curves.size != self.metrics_size:
                self.display.warn(f"{self.curves.path} has lost lines, so the curves have a gap.")
                self._save_checkpoint()
            while not trainer.finished:
                trainer.watch.tracing = config.profile and iterations < TRACED_ITERATIONS
                with signals.allowed():
                    records = trainer.iterate()
                self.curves.add(records)
                self.checkpoint = Checkpoint.of(trainer, self.curves.size, self.frame_files)
                self.display.update(records)
                iterations += 1
                if time.monotonic() - saved_at >= config.checkpoint_seconds:
                    for save in self._save_checkpoint, self._save_results:
                        self._unless_in_use(save)
                    saved_at = time.monotonic()
                if on_iteration:
                    self._unless_in_use(self.curves.flush)
                    with signals.allowed():
                        answer = on_iteration(records)
                    # A function that only logs may return anything, such as a count of bytes.
                    if isinstance(answer, bool | np.bool_) and answer:
                        break
            # The closing evaluation is off the schedule. It stays out of the checkpoint, so that
            # a run with a longer budget later goes on as if it had never stopped.
            self._once_free(self._save_checkpoint, signals)
            with signals.allowed():
                records = trainer.finish()
            self.curves.add(records)
            self.display.update(records)
            with signals.allowed():
                self.scores = trainer.source.verdicts(self.display.say)
            self._once_free(self.curves.flush, signals)
            summary = self._once_free(self._save_results, signals)
            return Result(self.run, summary, self.trust, self.scores)

    def _unless_in_use(self, save: Callable[[], object]) -> None:
        try:
            save()
        except files.FileInUse as error:
            self.display.warn_once(f"{error} The run goes on, and will try again.")

    def _once_free(self, save: Callable[[], Saved], signals: Signals) -> Saved:
        deadline = time.monotonic() + WAIT_SECONDS
        while time.monotonic() < deadline:
            try:
                return save()
            except files.FileInUse as error:
                self.display.warn_once(f"{error} Waiting up to {WAIT_SECONDS} s for it to close.")
            with signals.allowed():
                time.sleep(RETRY_SECONDS)
        return save()

    @contextlib.contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            try:
                self._save_checkpoint()
                self.checkpoint.rewind(self.trainer.progress)
                self._save_results()
                outcome = "The run is saved."
            except NfqError:
                outcome = "The last good checkpoint, if there is one, is kept."
            name = shell.quote(self.run)
            error.add_note(f"{outcome} Continue with: nfq resume {name}")
            raise

    def _save_checkpoint(self) -> None:
        self.curves.flush(durable=True)
        self.checkpoint.write(self.run / folder.CHECKPOINT, self.frame_files)

    def _save_results(self) -> Summary:
        for seed in self.seeds:
            best = self.trainer.policy(seed, "best")
            for which in "best", "last":
                policy = self.trainer.policy(seed, which)
                if seed in self.scores and np.array_equal(
                    policy.params.weights, best.params.weights
                ):
                    policy.verdict = self.scores[seed]["verdict"]
                policy.save(folder.seed_dir(self.run, seed) / f"{which}.npz")
        if self.trainer.config.profile:
            files.write_text(self.run / folder.TRACE, json.dumps(self.trainer.watch.trace()))
        summary = self._summary()
        files.write_text(self.run / folder.SUMMARY, json.dumps(summary, indent=1) + "\n")
        return summary

    def _summary(self) -> Summary:
        trainer, choice = self.trainer, self.trainer.fitter.choice
        never_timed = dict.fromkeys(("total", "collect", "fit", "eval"), 0.0)
        return {
            "format": archive.FORMAT,
            "engine": choice.name,
            "threads": choice.threads,
            "iterations": int(trainer.progress.iterations.max()),
            "threshold": finite(trainer.source.threshold),
            "seconds": never_timed | trainer.watch.seconds,
            "model_doubts": trainer.source.doubts,
            "seeds": [self._seed_summary(at, seed) for at, seed in enumerate(self.seeds)],
        }

    def _seed_summary(self, position: int, seed: int) -> SeedSummary:
        progress, score = self.trainer.progress, self.scores.get(seed)
        return {
            "seed": seed,
            "steps": int(progress.steps[position]),
            "eval_steps": int(progress.eval_steps[position]),
            "solved_at": int(progress.solved_at[position]) if progress.solved[position] else None,
            "best_return": None,
            "last_return": None,
            "random_return": None,
            "constant_return": None,
            "success_rate": None,
            "diverged": bool(progress.diverged[position]),
            **self.trainer.evaluator.returns(position),
            "verdict": score["verdict"] if score else None,
            "gain": score["gain"] if score else None,
            "gain_interval": score["gain_interval"] if score else None,
        }
