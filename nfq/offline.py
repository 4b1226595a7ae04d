"""A log as training rows: matched to its spaces, split by episode, and guarded."""

import dataclasses
import zlib
from typing import Any

import numpy as np

from nfq import fqe, seeding
from nfq.buffer import Rows
from nfq.config import Config, replace
from nfq.data import read_log
from nfq.envs.task import Task
from nfq.guard import Guard
from nfq.logged import Logged, log_spaces, match_actions
from nfq.policy import Policy


class Offline:
    def __init__(self, config: Config, dataset: Any, task: Task | None) -> None:
        self.config = config
        log = read_log(config.data.path if dataset is None else dataset, config.data)
        self.spaces, self.mask_width = log_spaces(log, config.data.history), 0
        if task:
            self.env_actions = np.arange(len(task.spaces.actions))
            if not config.collect.steps:  # an action that is never tried is never chosen
                self.env_actions = np.unique(match_actions(log, task.spaces))
            actions = [task.spaces.actions[index] for index in self.env_actions]
            self.spaces = dataclasses.replace(task.spaces, actions=actions)
            self.mask_width = task.mask_width and len(actions)
        self.data = data = Logged.of(log, self.spaces, config.fit.gamma)
        self.fingerprint = zlib.crc32(b"".join(column.tobytes() for column in data.rows))

        if self.is_guarded:
            self.mask_width = len(self.spaces.actions)

        # Episodes are held out only where they choose the policy. The split belongs to the log
        # rather than to a seed, so that all seeds have as many rows.
        episodes = int(data.episode[-1]) + 1
        held = 0 if task else int(config.data.holdout * episodes)
        order = seeding.generator(0, seeding.Purpose.LOG).permutation(episodes)
        self.held_out = np.isin(data.episode, order[:held])
        self.count = int((~self.held_out).sum())
        self.notes = log.report.notes
        self.description = (
            f"{len(data.episode):,} logged transitions in {episodes:,} episodes, {held:,} held out"
        )

    @property
    def is_guarded(self) -> bool:
        """Not a run that goes on to collect: it can try what the log did not."""
        return self.config.data.support > 0 and not self.config.collect.steps

    def fit_guard(self) -> Guard | None:
        if not self.is_guarded:
            return None
        return fqe.fit_behaviour(self.config, self.spaces, self.data.rows, self.config.data.support)

    def training_rows(self, guard: Guard | None) -> tuple[Rows, np.ndarray]:
        rows = Rows(*(column[:, ~self.held_out] for column in self.data.rows))
        if self.mask_width:
            masks = [np.ones((self.count, self.mask_width), bool)] * 2
            if guard:
                masks = [guard.allowed(x[0], masks[0]) for x in (rows.obs, rows.next_obs)]
            rows = rows._replace(mask=masks[0][None], next_mask=masks[1][None])
        return rows, self.data.follows[None, ~self.held_out]

    def judge(self, policy: Policy, seed: int) -> dict[str, float]:
        """The policy's estimated value and its Bellman error, on episodes it has not trained on."""
        data = self.data
        unseen = self.held_out if self.held_out.any() else ~self.held_out
        everything = np.arange(len(unseen))[None]
        values = fqe.start_values(replace(self.config, {"seed": seed}), policy, data, everything)
        rows = Rows(*(column[0, unseen] for column in data.rows))
        picks = np.arange(len(rows.action))
        following = policy.choose(rows.next_obs, rows.next_mask)
        target = rows.reward + rows.discount * policy.values(rows.next_obs)[picks, following]
        error = policy.values(rows.obs)[picks, rows.action] - target
        return {
            "eval/estimated_return": float(values[0, unseen[data.starts]].mean()),
            "eval/bellman_error": float(np.sqrt(np.square(error, dtype=float).mean())),
        }
