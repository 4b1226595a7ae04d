"""Collection with collect.workers=auto against in-process, on a slow environment and a cheap one.

usage: python scripts/benchmarks/workers.py
"""

import contextlib
import time
from functools import partial

import gymnasium as gym

import nfq
from nfq.tools.bench import race, turn


class Busy(gym.Wrapper):
    """Burns 1 ms of CPU in each step."""

    def step(self, action: int) -> tuple:
        end = time.thread_time() + 1e-3
        while time.thread_time() < end:
            pass
        return self.env.step(action)


def compare(name: str, make: object, *words: str) -> None:
    # The least of fitting, so that an iteration is all collection.
    words = "fit.k=1", "fit.steps_per_target=1", "eval.every=0", "stop.minutes=60", *words
    with contextlib.ExitStack() as stack:
        trainers = {
            workers: stack.enter_context(
                nfq.Trainer(nfq.load_config(*words, f"collect.workers={workers}"), make)
            )
            for workers in (0, "auto")
        }
        times = race({workers: partial(turn, x.iterate) for workers, x in trainers.items()}, 15)
        print(f"{name}: {times[0] / times['auto']:.2f}x, {trainers['auto'].source.envs.stepping}")


if __name__ == "__main__":
    for envs in 4, 16:
        words = f"collect.num_envs={envs}"
        compare(f"1 ms a step, {envs} envs", lambda: Busy(gym.make("CartPole-v1")), words)
    compare("Gymnasium's CartPole, 4 envs", lambda: gym.make("CartPole-v1"), "collect.steps=4000")
