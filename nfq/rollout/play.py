"""Runs a saved policy in one real Gymnasium environment, an episode at a time."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.base.errors import EnvError, InputError
from nfq.config import EnvConfig
from nfq.envs.base import Outcome
from nfq.envs.describe import Images
from nfq.envs.loading import load_task
from nfq.envs.serial import SerialEnvs
from nfq.policy.listed import as_listed, needs_listing
from nfq.policy.policy import Policy
from nfq.rollout.stepper import StepFault, Stepper
from nfq.spaces.images import ImageSpaces
from nfq.spaces.labels import column_order
from nfq.spaces.observations import Spaces

_ONLY = np.zeros(1, int)


class Transition(NamedTuple):
    raw: np.ndarray  # [columns]
    mask: np.ndarray  # [actions], or [0]
    action: Any  # as the task's rows hold it
    outcome: Outcome  # of one row


class _Adapter:
    """A policy in the terms of a task, whose columns and actions may be in another order."""

    def __init__(self, policy: Policy, spaces: Spaces, name: str | None) -> None:
        columns = policy.columns
        if len(columns) != len(spaces.columns):
            raise InputError(
                f"The policy takes {len(columns)} observation values, but {name} gives "
                f"{len(spaces.columns)}."
            )
        self.spaces, self.places = spaces, spaces.head.places_of(policy.spaces.head)
        self.is_listed = spaces.head.kind == "discrete"
        self.order = column_order(columns, spaces.columns) or range(len(columns))
        # A policy from a log and one from an environment both understand a row of plain values.
        plain = dataclasses.replace(policy.spaces, leaves=None)
        if isinstance(plain, ImageSpaces) and plain.shape != spaces.shape:
            raise InputError(
                f"The policy takes images of {plain.shape}, but {name} gives {spaces.shape}."
            )
        self.policy = dataclasses.replace(policy, spaces=plain)

    def act(self, raw: np.ndarray, mask: np.ndarray) -> Any:
        action = self.policy.act_among(self._row(raw), mask[self.places])
        if self.is_listed:  # by place, since the two may spell an action differently
            return self.places[self.policy.spaces.head.encode(action)]
        return self.spaces.head.encode(action)

    def _row(self, raw: np.ndarray) -> object:
        if isinstance(self.spaces, ImageSpaces):
            return raw[0]
        values = self.spaces.values(raw)
        return [values[at][0] for at in self.order]

    def took(self, action: Any) -> None:
        if not self.is_listed:
            self.policy.took(self.spaces.head.decode(action))
        elif action in self.places:
            self.policy.took(self.policy.spaces.head.decode(self.places.index(action)))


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
            actions = policy.spaces.head.kind
        takes_images = policy is not None and isinstance(policy.spaces, ImageSpaces)
        env = dataclasses.replace(env, native=False)
        images: Images = "always" if takes_images else "never"
        task = load_task(env, None, actions, images, needs_list=True)
        if policy and needs_listing(policy, task.spaces.head):
            policy, task = as_listed(policy), load_task(env, None, "discrete", images)
        self.task = task
        self.seed, self.epsilon = seed, epsilon
        self.rng = seeding.generator(seed, seeding.Purpose.EXPLORE)
        self.envs = SerialEnvs(task)
        self.stepper = Stepper(self.envs, task.spaces, task.mask_width > 0, range(1))
        self.adapter = _Adapter(policy, task.spaces, env.id) if policy else None

    def __exit__(self, *_: object) -> None:
        self.envs.close()

    def episode(self, number: int, max_steps: int | None = None) -> Iterator[Transition]:
        seed = seeding.episode_seeds(np.array([self.seed]), seeding.Purpose.TEST_EPISODE, number)
        limit = self.task.time_limit or max_steps or sys.maxsize
        if self.adapter:
            self.adapter.policy.reset()

        def act(*_: np.ndarray) -> np.ndarray:
            return np.array([self._choose(last)])  # a policy takes observations, not states

        try:
            last = self.stepper.start(_ONLY, seed)
            for step in self.stepper.steps(_ONLY, act, limit):
                yield Transition(last.raw[0], last.mask[0], step.action[0], step.outcome)
                last = step.outcome
        except StepFault as fault:
            raise EnvError(f"At step {fault.step} of episode {number}, {fault}.") from None

    def _choose(self, last: Outcome) -> Any:
        head = self.task.spaces.head
        mask = last.mask[0] if last.mask.size else np.ones(head.width, bool)
        if not self.adapter:
            return head.sample(self.rng, mask)
        action = self.adapter.act(last.raw, mask)
        if self.epsilon and self.rng.random() < self.epsilon:
            action = head.sample(self.rng, mask)
            self.adapter.took(action)
        return action
