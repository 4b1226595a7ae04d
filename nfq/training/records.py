"""What a run reports. They are plain dicts, as in its JSON files. docs/runs.md explains them."""

import math
from typing import Literal, TypedDict

Verdict = Literal["better", "worse", "unknown"]

# One seed's metrics for one iteration. Each phase that was timed adds a tag under time/.
Record = TypedDict(
    "Record",
    {
        "seed": int,
        "iteration": int,
        "step": int,
        "seconds": float,
        "wall_time": float,
        "rollout/exploration_rate": float,
        "rollout/novelty_share": float,
        "rollout/ep_rew_mean": float,
        "rollout/ep_len_mean": float,
        "rollout/success_rate": float,
        "train/gamma": float,
        "train/loss": float,
        "train/critic_loss": float,
        "train/actor_loss": float,
        "train/q_mean": float,
        "train/q_min": float,
        "train/q_max": float,
        "train/q_excess": float,
        "train/diverged": int,
        "eval/mean_reward": float,
        "eval/mean_ep_length": float,
        "eval/success_rate": float,
        "eval/capped": float,
        "eval/steps": int,
        "eval/estimated_return": float,
        "eval/bellman_error": float,
        "eval_from": int,
        "eval_policy": int,
        "time/fps": float,
    },
    total=False,
)
Metrics = dict[int, Record]  # parts of records, by position on the seed axis


class Returns(TypedDict, total=False):
    best_return: float | None
    last_return: float | None
    random_return: float | None
    constant_return: float | None
    success_rate: float | None
    capped: float | None
    best_check: float | None  # while the run is not over
    best_estimate: float | None  # with no environment
    last_estimate: float | None


class SeedSummary(Returns):
    seed: int
    steps: int
    eval_steps: int
    solved_at: int | None
    diverged: bool
    verdict: Verdict | None
    gain: float | None
    gain_interval: list[float] | None


class Summary(TypedDict):
    format: int
    engine: str
    threads: int
    iterations: int
    threshold: float | None
    seconds: dict[str, float]
    model_doubts: list[str]
    seeds: list[SeedSummary]


class Score(TypedDict):
    """A policy beside the controller that wrote a log."""

    estimate: float
    interval: list[float]
    log_return: float
    log_value: float  # the same, with an estimate of what would have followed where the log ends
    gain: float
    gain_interval: list[float]
    verdict: Verdict
    gain_by: dict[str, dict[str, float]]
    gamma: float
    coverage: float
    episodes: int
    transitions: int
    warnings: list[str]
    notes: list[str]  # those of the warnings that are about reading the log


def finite(value: float) -> float | None:
    """JSON has no NaN."""
    return float(value) if math.isfinite(value) else None
