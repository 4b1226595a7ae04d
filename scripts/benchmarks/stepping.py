"""nfq's time for collecting and evaluating in Gymnasium's own CartPole, against a bare loop.

usage: python scripts/benchmarks/stepping.py
"""

import random
import sys
import time
from pathlib import Path

import gymnasium as gym

import nfq

sys.path.append(str(Path(__file__).parents[1] / "results"))
from measure import spread


def bare_seconds(steps: int) -> float:
    """No network and no buffer: one environment, and actions that are drawn in advance."""
    env, actions = gym.make("CartPole-v1"), random.Random(0).choices([0, 1], k=steps)
    env.reset(seed=0)
    start = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return time.perf_counter() - start


def ratios(seed: int, num_seeds: int) -> tuple[float, float, float]:
    """For a default run: in all, for collecting, and for evaluating."""
    words = "env.native=false", "collect.workers=0", f"seed={seed}", f"num_seeds={num_seeds}"
    with nfq.Trainer(nfq.load_config(*words)) as trainer:
        while not trainer.finished:
            trainer.iterate()
        trainer.finish()
    collecting, evaluating = trainer.watch.seconds["collect"], trainer.watch.seconds["eval"]
    collected, evaluated = int(trainer.progress.steps.sum()), int(trainer.progress.eval_steps.sum())
    bare = bare_seconds(collected + evaluated)
    step = bare / (collected + evaluated)
    return (
        (collecting + evaluating) / bare,
        collecting / (step * collected),
        evaluating / (step * evaluated),
    )


if __name__ == "__main__":
    ratios(0, 1)  # loads the kernels
    for num_seeds, runs in (1, 7), (4, 3):
        found = [ratios(run * num_seeds, num_seeds) for run in range(runs)]
        for name, column in zip(
            ("both", "collecting", "evaluating"), zip(*found, strict=True), strict=True
        ):
            print(f"num_seeds={num_seeds}, {name}: {spread(list(column))} of the bare loop's time")
