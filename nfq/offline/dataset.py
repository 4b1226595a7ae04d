"""A log as training rows: matched to its spaces, split by episode, and guarded."""

import zlib
from dataclasses import replace

import numpy as np

from nfq.base import seeding
from nfq.config import Settings
from nfq.data import Log
from nfq.envs.task import Task
from nfq.model.flat_policy import FlatPolicy
from nfq.model.guard import Guard
from nfq.model.rows import Rows
from nfq.offline import fqe
from nfq.offline.logged import Logged, log_spaces, match_actions, with_actions


class Dataset:
    def __init__(self, settings: Settings, log: Log, task: Task | None) -> None:
        self.support = settings.data.support
        self.helper = fqe.helper_config(settings.device, settings.threads, settings.fit.engine)
        is_fixed_batch = not settings.collect.steps
        # A run that goes on to collect can try what the log did not.
        self.is_guarded = is_fixed_batch and self.support > 0
        self.spaces = log_spaces(log, settings.data.history)
        self.env_actions: np.ndarray | None = None  # set where only some of them are kept
        if task:
            self.spaces = task.spaces
            tried = np.unique(match_actions(log, task.spaces))
            if is_fixed_batch and len(tried) < task.spaces.head.width:  # the rest are never chosen
                self.env_actions = tried
                self.spaces = with_actions(
                    task.spaces, [task.spaces.head.actions[x] for x in tried]
                )
        offered = task.spaces.head.labels() if task and task.mask_width else list(log.masks)
        if len(offered) > self.spaces.head.width:
            self.spaces = replace(self.spaces, head=replace(self.spaces.head, offered=offered))
        has_masks = self.is_guarded or log.masks or (task and task.mask_width)
        self.mask_width = self.spaces.head.width if has_masks else 0
        self.data = data = Logged.of(log, self.spaces, settings.fit.gamma)
        self.fingerprint = zlib.crc32(b"".join(column.tobytes() for column in data.rows))

        # Episodes are held out only where they choose the policy. The split belongs to the log
        # rather than to a seed, so that all seeds have as many rows.
        episodes = int(data.episode[-1]) + 1
        held = 0 if task else int(settings.data.holdout * episodes)
        order = seeding.generator(0, seeding.Purpose.LOG).permutation(episodes)
        self.held_out = np.isin(data.episode, order[:held])
        self.count = int((~self.held_out).sum())
        self.notes = list(log.report.notes)
        if task and task.mask_width and not log.masks:
            self.notes.append(
                "The environment bars actions, but the log has no action_mask_ columns, so its "
                "values may count on barred ones. nfq collect writes those columns."
            )
        self.description = (
            f"{len(data.episode):,} logged transitions in {episodes:,} episodes, {held:,} held out"
        )

    def fit_guard(self) -> Guard | None:
        return fqe.fit_behaviour(self.helper, self.data, self.support) if self.is_guarded else None

    def training_rows(self, guard: Guard | None) -> tuple[Rows[np.ndarray], np.ndarray]:
        """[1, N] rows, and whether the next row continues each."""
        rows = self.data.rows.at(0, ~self.held_out)
        mask, next_mask = rows.mask, rows.next_mask
        if guard:
            mask, next_mask = guard.allowed(rows.obs, mask), guard.allowed(rows.next_obs, next_mask)
        elif not mask.size:
            mask = next_mask = np.ones((self.count, self.mask_width), bool)
        rows = rows._replace(mask=mask, next_mask=next_mask)
        return rows.at(None), self.data.follows[None, ~self.held_out]

    def judge(self, policy: FlatPolicy, seed: int) -> dict[str, float]:
        """The policy's estimated value and its Bellman error, on episodes it has not trained on."""
        data = self.data
        unseen = self.held_out if self.held_out.any() else ~self.held_out
        every_row = np.arange(len(unseen))[None]
        start_values = fqe.start_values(self.helper, seed, policy, data, every_row)[0]
        rows = data.rows.at(0, unseen)
        each = np.arange(len(rows.action))
        next_value = policy.values(rows.next_obs)[
            each, policy.choose(rows.next_obs, rows.next_mask)
        ]
        target = rows.reward + rows.discount * next_value
        error = policy.values(rows.obs)[each, rows.action] - target
        return {
            "eval/estimated_return": float(start_values[unseen[data.starts]].mean()),
            "eval/bellman_error": float(np.sqrt(np.square(error, dtype=float).mean())),
        }
