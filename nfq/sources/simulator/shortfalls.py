"""The warnings of a run that has not learned."""

import statistics

import numpy as np

from nfq.config import Config


def no_reward(config: Config, seeds: int) -> str:
    return (
        f"{_opening(config, seeds, 'no reward was found')}: in training, the reward never depended "
        "on the state. Check that the environment gives one. If it lies far away, try more steps "
        "(stop.steps), more exploring (collect.novelty), or a reward for getting closer."
    )


def no_better(config: Config, rival: str, returns: np.ndarray, rivals_returns: np.ndarray) -> str:
    advice = (
        "more steps (stop.steps), more exploring (collect.novelty, collect.epsilon), a fit.gamma "
        "that fits the task's horizon, env.history if the observation hides something, or nfq tune"
    )
    if not config.collect.steps:
        advice = "a longer or more varied log, another fit.gamma, or other columns"
    return (
        f"{_opening(config, len(returns), 'the best policy')} is no better than {rival}, as far as "
        f"its episodes can tell: a return of {statistics.median(returns):.4g} against "
        f"{statistics.median(rivals_returns):.4g}. Try {advice}."
    )


def _opening(config: Config, seeds: int, words: str) -> str:
    if config.num_seeds == 1:
        return words.capitalize()
    return f"For {seeds} of {config.num_seeds} seeds, {words}"
