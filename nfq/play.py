"""Runs a saved policy in one real Gymnasium environment, through `Policy.act` as a user would."""

import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nfq import seeding
from nfq.collector import episode_seeds, find_problem
from nfq.config import Config, EnvConfig
from nfq.envs.base import Outcome
from nfq.envs.serial import SerialEnvs
from nfq.envs.task import load_task
from nfq.errors import EnvError, InputError
from nfq.policy import Policy
from nfq.spaces import column_order, label_index

_ROW = np.zeros(1, int)


class Step(NamedTuple):
    raw: np.ndarray  # [columns]
    action: int  # a place in the task's actions
    outcome: Outcome  # of one row


def env_of(config: Config) -> EnvConfig:
    if config.env.id is None:
        raise InputError(
            "This run has no env.id: it was trained from a log or with env_fn. Add env.id=ID, or "
            "estimate its value from a log with nfq score."
        )
    return config.env


class Player(contextlib.AbstractContextManager["Player"]):
    def __init__(
        self, env: EnvConfig, policy: Policy | None, seed: int, epsilon: float = 0
    ) -> None:
        self.task = task = load_task(dataclasses.replace(env, native=False))
        self.policy, self.seed, self.epsilon = policy, seed, epsilon
        self.rng = seeding.generator(seed, seeding.Purpose.EXPLORE)
        self.envs = SerialEnvs(task.make, task.spaces, task.mask_width)
        if policy is None:
            return
        if len(policy.spaces.columns) != len(task.spaces.columns):
            raise InputError(
                f"The policy takes {len(policy.spaces.columns)} observation values, but {env.id} "
                f"gives {len(task.spaces.columns)}."
            )
        self.places = [
            label_index("An action", task.spaces.actions, a) for a in policy.spaces.actions
        ]
        columns = policy.spaces.columns
        self.order = column_order(columns, task.spaces.columns) or range(len(columns))
        # A policy from a log and one from an environment both understand a row of plain values.
        self.policy = copy.copy(policy)
        self.policy.spaces = dataclasses.replace(policy.spaces, leaves=None, action_dtype=None)

    def __exit__(self, *_: object) -> None:
        self.envs.close()

    def episode(self, number: int, max_steps: int | None = None) -> Iterator[Step]:
        seed = episode_seeds(np.array([self.seed]), seeding.Purpose.TEST_EPISODE, number)
        last = self._checked(self.envs.reset(_ROW, seed), number, 0)
        if self.policy:
            self.policy.reset()
        for step in itertools.islice(itertools.count(1), self.task.time_limit or max_steps):
            action = self._choose(last)
            outcome = self._checked(self.envs.step(_ROW, np.array([action])), number, step)
            yield Step(last.raw[0], action, outcome)
            if outcome.terminated[0] or outcome.truncated[0]:
                return
            last = outcome

    def _choose(self, last: Outcome) -> int:
        spaces = self.task.spaces
        mask = last.mask[0] if last.mask.size else np.ones(len(spaces.actions), bool)
        if self.policy:
            values = spaces.values(last.raw)
            chosen = self.policy.act([values[at][0] for at in self.order], mask[self.places])
            action = self.places[self.policy.spaces.actions.index(chosen)]
        if not self.policy or (self.epsilon and self.rng.random() < self.epsilon):
            action = int(self.rng.choice(np.flatnonzero(mask)))
            if self.policy and action in self.places:
                self.policy.took(self.policy.spaces.actions[self.places.index(action)])
        return action

    def _checked(self, outcome: Outcome, episode: int, step: int) -> Outcome:
        if problem := find_problem(self.task.spaces, outcome):
            raise EnvError(f"At step {step} of episode {episode}, {problem[1]}.")
        return outcome
