"""Shared by the scripts that make the tables of learning results."""

import functools
import statistics
import tempfile

import gymnasium as gym

import nfq

# Tuning used seeds from 500 up. The tables use those from 0, on episodes of their own.
FIRST_EPISODE = 10**9
LONGEST_EPISODE = 3000  # for tasks with no time limit


def gymnasium_return(
    policy: nfq.Policy, env: str | gym.Env, episodes: int = 100, gamma: float = 1
) -> float:
    """The mean return in the Gymnasium environment, with none of nfq's own stepping."""
    env = gym.make(env) if isinstance(env, str) else env
    is_table = isinstance(env.observation_space, gym.spaces.Discrete | gym.spaces.Tuple)
    act = functools.cache(policy.act) if is_table else policy.act
    total = 0.0
    obs, info = env.reset(seed=FIRST_EPISODE)
    for _ in range(episodes):
        policy.reset()
        for step in range(LONGEST_EPISODE):
            action = policy.act(obs, info["action_mask"]) if "action_mask" in info else act(obs)
            obs, reward, terminated, truncated, info = env.step(action)
            total += gamma**step * float(reward)
            if terminated or truncated:
                break
        obs, info = env.reset()
    return total / episodes


def trained(
    *words: str, which: str = "best", **given: object
) -> tuple[list[dict], list[nfq.Policy]]:
    """Each seed's line of the summary, and its saved policy."""
    with tempfile.TemporaryDirectory() as folder:
        result = nfq.train(nfq.load_config(*words, f"run_dir={folder}"), **given)
        seeds = result.summary["seeds"]
        return seeds, [result.policy(seed["seed"], which) for seed in seeds]


def steps_to_solve(seeds: list[dict]) -> str:
    steps = [float("inf") if seed["solved_at"] is None else seed["solved_at"] for seed in seeds]
    solved = sum(step < float("inf") for step in steps)
    return (
        f"{solved} of {len(steps)} solved, median {statistics.median(steps):,.0f} steps, "
        f"slowest {max(steps):,.0f}"
    )


def spread(values: list[float]) -> str:
    return f"median {statistics.median(values):.4g} ({min(values):.4g} to {max(values):.4g})"
