"""Runs a saved policy in one real Gymnasium environment, an episode at a time."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.base.errors import EnvError, InputError
from nfq.config import EnvConfig
from nfq.envs.base import Outcome
from nfq.envs.loading import load_task
from nfq.envs.serial import SerialEnvs
from nfq.policy.policy import Policy
from nfq.rollout.faults import find_fault
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.images import ImageSpaces
from nfq.spaces.labels import column_order
from nfq.spaces.observations import Spaces

_SLOT = np.zeros(1, int)


class Step(NamedTuple):
    raw: np.ndarray  # [columns]
    mask: np.ndarray  # [actions], or [0]
    action: Any  # as the task's rows hold it
    outcome: Outcome  # of one row


class _Adapter:
    """A policy in the terms of a task, whose columns and actions may be in another order."""

    def __init__(self, policy: Policy, spaces: Spaces, name: str | None) -> None:
        columns, head = policy.spaces.columns, policy.spaces.head
        if policy.controller:
            columns = policy.controller.columns
        if len(columns) != len(spaces.columns):
            raise InputError(
                f"The policy takes {len(columns)} observation values, but {name} gives "
                f"{len(spaces.columns)}."
            )
        if head.width != spaces.head.width and isinstance(head, Continuous):
            raise InputError(
                f"The policy has {head.width} actuators, but {name} has {spaces.head.width}."
            )
        self.spaces = spaces
        self.places = list(range(head.width))
        if isinstance(head, Enumerated):
            self.places = [int(spaces.head.encode(action, "An action")) for action in head.actions]
        self.order = column_order(columns, spaces.columns) or range(len(columns))
        # A policy from a log and one from an environment both understand a row of plain values.
        plain = dataclasses.replace(policy.spaces, leaves=None)
        if isinstance(plain, ImageSpaces) and plain.shape != spaces.shape:
            raise InputError(
                f"The policy takes images of {plain.shape}, but {name} gives {spaces.shape}."
            )
        self.policy = dataclasses.replace(policy, spaces=plain)

    def act(self, raw: np.ndarray, mask: np.ndarray) -> Any:
        row = self._row(raw)
        if self.policy.controller:
            return np.clip(self.spaces.head.encode(self.policy.act(row)), -1, 1)
        action, head = self.policy.step(row, mask[self.places]), self.policy.spaces.head
        if isinstance(head, Enumerated):
            return self.places[action]
        return np.clip(self.spaces.head.encode(head.to_units(action)), -1, 1)

    def _row(self, raw: np.ndarray) -> object:
        if isinstance(self.spaces, ImageSpaces):
            return raw[0]
        values = self.spaces.values(raw)
        return [values[at][0] for at in self.order]

    def took(self, action: Any) -> None:
        head = self.policy.spaces.head
        if isinstance(head, Continuous):
            self.policy.took(self.spaces.head.decode(action))
        elif action in self.places:
            self.policy.took(head.decode(self.places.index(action)))


class Player(contextlib.AbstractContextManager["Player"]):
    """With no policy, every action is random."""

    def __init__(
        self,
        env: EnvConfig,
        policy: Policy | None,
        seed: int,
        epsilon: float = 0,
        actions: str = "auto",
    ) -> None:
        if env.id is None:
            raise InputError(
                "This run has no env.id: it was trained from a log or with env_fn. Add env.id=ID, "
                "or estimate its value from a log with nfq score."
            )
        if policy:
            actions = "continuous" if isinstance(policy.spaces.head, Continuous) else "discrete"
        takes_images = policy is not None and isinstance(policy.spaces, ImageSpaces)
        env = dataclasses.replace(env, native=False)
        self.task = task = load_task(env, None, actions, "always" if takes_images else "never")
        self.seed, self.epsilon = seed, epsilon
        self.rng = seeding.generator(seed, seeding.Purpose.EXPLORE)
        self.envs = SerialEnvs(task)
        self.adapter = _Adapter(policy, task.spaces, env.id) if policy else None

    def __exit__(self, *_: object) -> None:
        self.envs.close()

    def episode(self, number: int, max_steps: int | None = None) -> Iterator[Step]:
        seed = seeding.episode_seeds(np.array([self.seed]), seeding.Purpose.TEST_EPISODE, number)
        last = self._checked(self.envs.reset(_SLOT, seed), number, 0)
        if self.adapter:
            self.adapter.policy.reset()
        for step in itertools.islice(itertools.count(1), self.task.time_limit or max_steps):
            action = self._choose(last)
            outcome = self._checked(self.envs.step(_SLOT, np.array([action])), number, step)
            yield Step(last.raw[0], last.mask[0], action, outcome)
            if outcome.is_over[0]:
                return
            last = outcome

    def _choose(self, last: Outcome) -> Any:
        mask = last.mask[0] if last.mask.size else np.ones(self.task.spaces.head.width, bool)
        if not self.adapter:
            return self._random(mask)
        action = self.adapter.act(last.raw, mask)
        if self.epsilon and self.rng.random() < self.epsilon:
            action = self._random(mask)
            self.adapter.took(action)
        return action

    def _random(self, mask: np.ndarray) -> Any:
        head = self.task.spaces.head
        if isinstance(head, Enumerated):
            return int(self.rng.choice(np.flatnonzero(mask)))
        return head.random(self.rng.random(head.chances), mask)

    def _checked(self, outcome: Outcome, episode: int, step: int) -> Outcome:
        if fault := find_fault(self.task.spaces, outcome):
            raise EnvError(f"At step {step} of episode {episode}, {fault.text}.")
        return outcome
