"""The tables of learning results in docs/results.md.

usage: python scripts/results/learning.py TABLE [KEY=VALUE ...]
"""

import statistics
import sys
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation, TransformReward
from measure import gymnasium_return, spread, steps_to_solve, trained

import nfq


def cartpole(*words: str) -> None:
    seeds, policies = trained("num_seeds=100", "stop.steps=19968", *words)
    print(steps_to_solve(seeds))
    print(f"Evaluation steps: {spread([seed['eval_steps'] for seed in seeds])}")
    returns = [gymnasium_return(policy, "CartPole-v1") for policy in policies[:10]]
    print(f"The first ten in Gymnasium: {spread(returns)}", flush=True)
    late = "stop.solved=false", "stop.steps=5120", "eval.every=0", "eval.episodes=100"
    seeds, _ = trained("num_seeds=100", *late, *words)
    solving = sum(seed["last_return"] >= 475 for seed in seeds)
    print(f"Trained on to 5,120 steps, {solving} of {len(seeds)} last policies reach 475")


def returns(*words: str) -> None:
    """For any environment or preset: each seed's best policy, on fresh episodes."""
    env_id = nfq.load_config(*words).env.id or "CartPole-v1"
    seeds, policies = trained(*words)
    episodes = 1000 if env_id == "FrozenLake-v1" else 100  # its returns are 0 or 1
    found = [gymnasium_return(policy, env_id, episodes) for policy in policies]
    print(f"{' '.join(words)}: return {spread(found)}; {steps_to_solve(seeds)}")
    print(f"  {np.round(found, 2).tolist()}, in {max(seed['steps'] for seed in seeds):,} steps")


def changed(obs: Callable = lambda x: x, reward: Callable = lambda x: x, size: int = 4) -> Callable:
    def make() -> gym.Env:
        env = TransformReward(gym.make("CartPole-v1"), reward)
        return TransformObservation(env, obs, gym.spaces.Box(-np.inf, np.inf, (size,), float))

    return make


class FailureCost(gym.Wrapper):
    def step(self, action: int) -> tuple:
        obs, _, terminated, truncated, info = self.env.step(action)
        return obs, -float(terminated), terminated, truncated, info


def units(*words: str) -> None:
    # Each threshold stands for 475 steps, but the last one: at most 5% of episodes may fail.
    gain, offset = np.array([1e3, -1e-3, 57.3, -1]), np.array([5e3, 0, -90, 273])
    variants = {
        "As it is": (changed(), 475),
        "Observations scaled, shifted and negated": (changed(lambda x: gain * x + offset), 475),
        "Rewards times 1,000": (changed(reward=lambda r: 1e3 * r), 475e3),
        "Rewards times 0.001": (changed(reward=lambda r: 1e-3 * r), 0.475),
        "0 for a step, -1 for failure": (lambda: FailureCost(gym.make("CartPole-v1")), -0.05),
    }
    for name, (make, threshold) in variants.items():
        settings = "num_seeds=10", "stop.steps=19968", f"stop.reward={threshold}", *words
        print(f"{name}: {steps_to_solve(trained(*settings, env_fn=make)[0])}", flush=True)


def history(*words: str) -> None:
    make = changed(lambda obs: obs[::2], size=2)
    for steps in 0, 1:
        settings = "num_seeds=10", "stop.steps=19968", "stop.reward=475", f"env.history={steps}"
        seeds, _ = trained(*settings, *words, env_fn=make)
        best = statistics.median(seed["best_return"] for seed in seeds)
        print(f"History {steps}: {steps_to_solve(seeds)}; median best return {best:.0f}")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (cartpole, returns, units, history)}
    if sys.argv[1:2] and sys.argv[1] in tables:
        tables[sys.argv[1]](*sys.argv[2:])
    else:
        sys.exit(f"{__doc__}TABLE is one of {', '.join(tables)}.")
