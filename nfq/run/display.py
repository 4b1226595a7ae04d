"""What a run shows as it goes: a bar on a terminal, plain lines elsewhere."""

import shutil
import statistics
import sys
import time
import warnings
from typing import Any

from nfq.trainer import Record, Trainer

LINE_SECONDS = 2


class Display:
    def __init__(self, trainer: Trainer, verbose: bool) -> None:
        self.trainer, self.verbose = trainer, verbose
        self.bar: Any = None
        self.printed = -float("inf")
        self.told_of_cap = False

    def __enter__(self) -> None:
        for note in self.trainer.problem.offline.notes if self.trainer.problem.offline else ():
            self.warn(f"Note: {note}")
        if not self.verbose:
            return
        config, problem = self.trainer.config, self.trainer.problem
        choice = self.trainer.fitter.choice
        parts = [
            problem.offline.description if problem.offline else "",
            f"{config.env.id or 'env_fn'}, {problem.stepping}" if problem.task else "",
            f"{count(config.num_seeds, 'seed')}, {choice.name} engine on {config.device}, "
            + count(choice.threads, "thread"),
        ]
        print(f"Training: {'; '.join(filter(None, parts))}", flush=True)
        if sys.stdout.isatty():
            from tqdm import tqdm

            done = int(self.trainer.progress.iterations.max())
            self.bar = tqdm(
                total=self.trainer.planned_iterations,
                initial=done,
                file=sys.stdout,
                # tqdm would draw nothing on a terminal that gives its size as 0 x 0.
                ncols=shutil.get_terminal_size().columns - 1,
                nrows=2,
            )

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def warn(self, text: str) -> None:
        if not self.verbose:
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        elif self.bar is not None:
            self.bar.write(text, file=sys.stderr)
        else:
            print(text, file=sys.stderr, flush=True)

    def update(self, records: list[Record]) -> None:
        for record in records:
            if "train/diverged" in record:
                self.warn(
                    f"Seed {record['seed']} diverged in iteration {record['iteration']} and has "
                    "stopped for good. In a new run, lower optimizer.lr or raise "
                    "fit.steps_per_target."
                )
            if "eval/capped" in record and not self.told_of_cap:
                self.told_of_cap, cap = True, self.trainer.problem.max_steps
                self.warn(f"Evaluation episodes are being cut at eval.max_steps={cap}.")
        if not (self.verbose and records):
            return
        if self.bar is not None:
            self.bar.set_postfix_str(self._status(records[0]), refresh=False)
            self.bar.update(records[0]["iteration"] - self.bar.n)
        elif time.monotonic() > self.printed + LINE_SECONDS:
            self.printed = time.monotonic()
            print(f"iteration {records[0]['iteration']}: {self._status(records[0])}", flush=True)

    def _status(self, record: Record) -> str:
        trainer, progress = self.trainer, self.trainer.progress
        parts = [f"{record['step']:,} {'steps' if trainer.collector else 'gradient steps'}"]
        if scores := progress.last_score[progress.evaluated > 0].tolist():
            name = "return" if trainer.evaluator else "estimated return"
            parts.append(f"{name} {statistics.median(scores):.4g}")
        if trainer.evaluator and trainer.problem.threshold < float("inf"):
            parts.append(f"{progress.solved.sum()}/{len(progress.solved)} solved")
        return ", ".join(parts)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
