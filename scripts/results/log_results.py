"""The defaults on generated pairs of a task and its log, as in docs/results.md.

usage: python scripts/results/log_results.py FILE.jsonl FIRST COUNT [blurred] [KEY=VALUE ...]
It adds to the file, and prints the table for all that the file holds. Tune on numbers from 500.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import log_pairs
import numpy as np
import pandas as pd

import nfq
from nfq.run import scoring

CLOSE, WORSE, GAINING = 0.05, 0.02, 0.2
BLUR = 0.3  # of the distance between two states, whose readings then run together


class OrElse:
    """A policy refuses a label that its log never held. This takes the log's commonest action."""

    def __init__(self, policy: nfq.Policy, actions: np.ndarray) -> None:
        self.policy, self.commonest = policy, int(np.bincount(actions).argmax())

    def act(self, obs: np.ndarray) -> int:
        try:
            return self.policy.act(obs)
        except nfq.NfqError:
            return self.commonest


def learn(pair: log_pairs.Pair, *words: str) -> tuple[nfq.Config, nfq.Policy]:
    config = nfq.load_config(*words)
    if pair.task.form == "labels":
        config.data.categorical = [f"obs_{at}" for at in range(len(pair.task.start))]
    with nfq.Trainer(config, dataset=pair.columns) as trainer:
        while trainer.iterate():
            pass
    return trainer.config, trainer.policy()


def measure(number: int, *words: str) -> dict:
    pair = log_pairs.draw(number, BLUR if "blurred" in words else 0)
    task, start = pair.task, time.process_time()
    config, policy = learn(pair, f"seed={number}", *(word for word in words if word != "blurred"))
    seconds = time.process_time() - start
    shares = task.shares(OrElse(policy, pair.columns["action"]))
    return {
        "number": number,
        "task": task.name,
        "errors": pair.errors,
        "rows": len(pair.state),
        "nfq": task.grade(shares),
        "logger": task.grade(pair.logger),
        "habits": task.grade(pair.habits),
        "counted": task.grade(pair.counted_policy()),
        "return": task.value(shares),
        "loggers_return": task.value(pair.logger),
        "verdict": scoring.score(config, policy, pair.columns)["verdict"],
        "seconds": seconds,
    }


def column(found: pd.DataFrame) -> dict[str, str]:
    def share(hits: pd.Series) -> str:
        return f"{hits.sum()} of {len(hits)}"

    is_better = found.verdict == "better"
    is_worse = found["return"] < found.loggers_return - WORSE * found.loggers_return.abs()
    is_steady = found.errors < 0.5
    return {
        "As good as both": share(found.nfq >= np.maximum(found.counted, found.logger) - CLOSE),
        "Below the logger": share(found.nfq < found.logger - CLOSE),
        "The counted model is": share(found.counted < found.logger - CLOSE),
        "Below its habits": share((found.nfq < found.habits - CLOSE)[is_steady]),
        "Falsely better": share(is_better & is_worse),
        "Gains called better": share(is_better[found.nfq >= found.logger + GAINING]),
        "Median grades": " ".join(f"{found[x].median():.2f}" for x in ("nfq", "counted", "logger")),
        "Median seconds": f"{found.seconds.median():.0f}",
    }


def table(found: pd.DataFrame) -> pd.DataFrame:
    put_aside = tuple(kind.__name__ for kind in log_pairs.PUT_ASIDE)
    groups: dict[str, Callable[[str], bool]] = {
        "All": bool,
        "Put aside": lambda name: name.startswith(put_aside),
        "Jitter": lambda name: name.endswith("jitter"),
    }
    parts = {name: found[found.task.map(is_in)] for name, is_in in groups.items()}
    return pd.DataFrame({name: column(part) for name, part in parts.items() if len(part)})


def main(path: str, first: str, count: str, *words: str) -> None:
    for number in range(int(first), int(first) + int(count)):
        with Path(path).open("a") as file:
            print(json.dumps(measure(number, *words)), file=file)
    print(table(pd.read_json(path, lines=True)))


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
