"""The tables of learning results in docs/results.md.

usage: python scripts/learning.py TABLE [KEY=VALUE ...]
"""

import statistics
import sys
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation, TransformReward
from measure import gymnasium_return, spread, steps_to_solve, trained

import nfq

LATE = "stop.solved=false", "stop.steps=19968"  # the last whole iteration within 20,000 steps
ABLATIONS = {
    "The default": "",
    "No scaling": "fit.scale=false",
    "No shrinking": "net.shrink=1",
    "No advantage learning": "fit.advantage=0",
    "No averaged weights": "fit.average=0",
    "No annealing": "fit.anneal_steps=0",
    "No weight decay": "optimizer.weight_decay=0",
    "No clipped targets": "fit.slack=null",
    "New targets at every step": "fit.k=400 fit.steps_per_target=1",
    "Rows of 3 steps": "fit.n_step=3",
    "ReLU": "net.activation=relu",
    "RMSprop": "optimizer=rmsprop",
}


def cartpole(*words: str) -> None:
    seeds, policies = trained("num_seeds=100", "stop.steps=19968", *words)
    returns = [gymnasium_return(policy, "CartPole-v1") for policy in policies]
    print(f"{steps_to_solve(seeds)}. In Gymnasium: {spread(returns)}")
    print(f"  {sum(x >= 475 for x in returns)} reach 475; the first ten: {spread(returns[:10])}")
    for steps in 5120, 19_968:
        late = still_solving("num_seeds=100", f"stop.steps={steps}", *words)
        print(f"Trained on to {steps:,} steps: {late}", flush=True)


def still_solving(*words: str) -> str:
    seeds, _ = trained(*LATE, "eval.every=0", "eval.episodes=100", *words)
    return (
        f"{sum(seed['last_return'] >= 475 for seed in seeds)} of {len(seeds)} last policies solve"
    )


def ablation(*words: str) -> None:
    for name, change in ABLATIONS.items():
        settings = "num_seeds=40", *change.split(), *words
        first = steps_to_solve(trained("stop.steps=19968", *settings)[0])
        print(f"{name}: {first}; {still_solving(*settings)}", flush=True)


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
    tables = {table.__name__: table for table in (cartpole, ablation, returns, units, history)}
    if sys.argv[1:2] and sys.argv[1] in tables:
        tables[sys.argv[1]](*sys.argv[2:])
    else:
        sys.exit(f"{__doc__}TABLE is one of {', '.join(tables)}.")
