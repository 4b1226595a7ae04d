"""Hopper from logs alone: that of a whole training run, and that of a half-trained policy.

usage: python scripts/results/hopper_logs.py make FOLDER SEED
       python scripts/results/hopper_logs.py learn LOG [KEY=VALUE ...]
"""

import itertools
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from measure import gymnasium_return, spread, trained

import nfq
from nfq import cli
from nfq.data import read_log

ENV, ROWS, HALF_TRAINED = "Hopper-v5", 100_000, 1200
COLUMNS = "episode", "obs", "action", "reward", "next_obs", "terminated", "truncated"


def make(folder: str, seed: str) -> None:
    rows, episodes = [], itertools.count()

    class Logged(gym.Wrapper):
        def reset(self, **options: object) -> tuple:
            self.episode = next(episodes)
            self.obs, info = self.env.reset(**options)
            return self.obs, info

        def step(self, action: np.ndarray) -> tuple:
            obs, reward, *flags, info = self.env.step(action)
            rows.append((self.episode, self.obs, action, reward, obs, *flags))
            self.obs = obs
            return obs, reward, *flags, info

    words = "actions=continuous", f"stop.steps={ROWS}", "eval.every=0", "collect.workers=0"
    config, half = nfq.load_config(*words, f"seed={seed}", "threads=1"), Path(folder, "half.npz")
    with nfq.Trainer(config, lambda: Logged(gym.make(ENV))) as trainer:
        rows.clear()
        while not trainer.finished:
            (record,) = trainer.iterate()
            if record["iteration"] % 5 or half.exists():
                continue
            if gymnasium_return(trainer.policy(), ENV, 2) > HALF_TRAINED:
                trainer.policy().save(half)
    print(f"The run's last policy: {gymnasium_return(trainer.policy(), ENV, 10):.0f}")
    table = dict(zip(COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))
    np.savez(Path(folder, "run_log.npz"), **table)

    out = Path(folder, "half_log.npz")
    cli.main(
        ["collect", ENV, f"--policy={half}", "--epsilon=0.1", f"--steps={ROWS}", f"--out={out}"]
    )
    log = read_log(out)
    print(f"The half-trained policy: {gymnasium_return(nfq.load_policy(half), ENV, 10):.0f}")
    print(f"Its logged episodes: {np.bincount(log.episode, log.reward)[:-1].mean():.0f}")


def learn(log: str, *words: str) -> None:
    start = time.perf_counter()
    _, policies = trained(f"data.path={log}", *words)
    seconds = time.perf_counter() - start
    print(f"{spread([gymnasium_return(x, ENV, 10) for x in policies])}, in {seconds:.0f} s")


if __name__ == "__main__":
    {"make": make, "learn": learn}[sys.argv[1]](*sys.argv[2:])
