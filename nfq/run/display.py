"""What a run shows as it goes: a bar on a terminal, plain lines elsewhere."""

import math
import shutil
import sys
import time
import warnings
from typing import TYPE_CHECKING

from nfq.run.trainer import Trainer
from nfq.training.records import Record

if TYPE_CHECKING:
    from tqdm import tqdm

LINE_SECONDS = 2
FAR_OUTSIDE = 0.5  # widths of the range of values that the rewards allow


class Display:
    def __init__(self, trainer: Trainer, verbose: bool) -> None:
        self.trainer, self.verbose = trainer, verbose
        self.bar: tqdm | None = None
        self.printed = -math.inf
        self.told: set[str] = set()
        self.told_of_values = False

    def __enter__(self) -> None:
        for note in self.trainer.notes:
            self.warn(f"Note: {note}")
        if not self.verbose:
            return
        print(f"Training: {self._description()}", flush=True)
        if self.trainer.finished:
            budget = "stop.steps" if self.trainer.config.collect.steps else "stop.iterations"
            print(f"This run has finished. To go on, raise {budget}, or set stop.solved=false.")
        if self.trainer.could_be_continuous:
            choices = count(self.trainer.spaces.head.width, "fixed action")
            print(f"It chooses among {choices}. For any value between them: actions=continuous")
        if sys.stdout.isatty():
            from tqdm import tqdm

            planned = self.trainer.config.most_iterations
            done = int(self.trainer.progress.iterations.max())
            self.bar = tqdm(
                total=planned if planned < math.inf else None,
                initial=done,
                file=sys.stdout,
                # tqdm would draw nothing on a terminal that gives its size as 0 x 0.
                ncols=shutil.get_terminal_size().columns - 1,
                nrows=2,
            )

    def _description(self) -> str:
        config, choice = self.trainer.config, self.trainer.fitter.choice
        seeds, threads = count(config.num_seeds, "seed"), count(choice.threads, "thread")
        engine = f"{choice.name} engine on {config.device}"
        return f"{self.trainer.source.description}; {seeds}, {engine}, {threads}"

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def say(self, text: str) -> None:
        if self.bar is not None:
            self.bar.write(text)
        elif self.verbose:
            print(text, flush=True)

    def warn(self, text: str) -> None:
        if not self.verbose:
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        elif self.bar is not None:
            self.bar.write(text, file=sys.stderr)
        else:
            print(text, file=sys.stderr, flush=True)

    def warn_once(self, text: str) -> None:
        if text not in self.told:
            self.told.add(text)
            self.warn(text)

    def update(self, records: list[Record]) -> None:
        for record in records:
            if "train/diverged" in record:
                self.warn(
                    f"Seed {record['seed']} diverged in iteration {record['iteration']} and has "
                    "stopped for good. In a new run, lower optimizer.lr or raise "
                    "fit.steps_per_target."
                )
            if record.get("train/q_excess", 0) > FAR_OUTSIDE and not self.told_of_values:
                self.told_of_values = True
                self.warn(
                    f"In iteration {record['iteration']}, the Q-values of seed {record['seed']} "
                    f"run from {record['train/q_min']:.4g} to {record['train/q_max']:.4g}, far "
                    "outside what the rewards allow. If train/q_excess stays above 0, set "
                    "fit.slack=0, lower fit.gamma or optimizer.lr, or raise fit.steps_per_target."
                )
        for warning in self.trainer.evaluator.warnings:
            self.warn_once(warning)
        if not (self.verbose and records):
            return
        if self.bar is not None:
            self.bar.set_postfix_str(self._status(records[0]), refresh=False)
            self.bar.update(records[0]["iteration"] - self.bar.n)
        elif time.monotonic() > self.printed + LINE_SECONDS:
            self.printed = time.monotonic()
            print(f"iteration {records[0]['iteration']}: {self._status(records[0])}", flush=True)

    def _status(self, record: Record) -> str:
        unit = "steps" if self.trainer.config.collect.steps else "gradient steps"
        return ", ".join([f"{record['step']:,} {unit}", *self.trainer.evaluator.status()])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
