"""A log as training rows: matched to its spaces, split by episode, and guarded."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from nfq.base import archive, seeding
from nfq.base.archive import Arrays, Json
from nfq.config import Config
from nfq.data import Log
from nfq.engines.fitter import Fitter
from nfq.envs.base import Task
from nfq.networks.network import Params
from nfq.policy.guard import Guard
from nfq.policy.policy import Policy
from nfq.sources.log import fqe
from nfq.sources.log.guarding import make_guard
from nfq.sources.log.helper_fits import helper_config
from nfq.sources.log.logged import Logged, log_spaces, match_actions
from nfq.spaces.enumerated import Enumerated
from nfq.training.records import Record


class Dataset:
    def __init__(self, config: Config, log: Log, task: Task | None) -> None:
        self.config = config
        self.helper = helper_config(config.threads, config.fit.engine)
        is_fixed_batch = not config.collect.steps
        # A run that goes on to collect can try what the log did not.
        self.is_guarded = is_fixed_batch and config.data.support > 0 and not log.actuators
        self.spaces = task.spaces if task else log_spaces(log, config.data.history)
        self.env_actions: np.ndarray | None = None  # set where only some of them are kept
        env_bars_actions = task is not None and task.mask_width > 0
        if isinstance(head := self.spaces.head, Enumerated):
            offered = head.labels() if env_bars_actions else list(log.masks)
            self._set_actions(head, log, offered, only_tried=is_fixed_batch)
        self.bars_actions = bool(log.masks) or env_bars_actions
        self.mask_width = self.spaces.head.width if self.is_guarded or self.bars_actions else 0
        self.guard: Guard | None = None
        data = Logged.of(log, self.spaces, config.fit.gamma)
        self.data = data = data if config.data.literal else data.in_blocks()
        self.fingerprint = zlib.crc32(b"".join(column.tobytes() for column in data.rows))

        # Episodes are held out only where they choose the policy. The split belongs to the log
        # rather than to a seed, so that all seeds have as many rows.
        episodes = int(data.episode[-1]) + 1
        held = 0 if task else int(config.data.holdout * episodes)
        order = seeding.generator(0, seeding.Purpose.LOG).permutation(episodes)
        self.held_out = np.isin(data.episode, order[:held])
        self.count = int((~self.held_out).sum())
        self.notes = list(log.report.notes)
        if env_bars_actions and not log.masks:
            self.notes.append(
                "The environment bars actions, but the log has no action_mask_ columns, so its "
                "values may count on barred ones. nfq collect writes those columns."
            )
        unit = "episodes" if episodes == log.episode[-1] + 1 else "blocks of time"
        self.description = (
            f"{len(data.episode):,} logged transitions in {episodes:,} {unit}, {held:,} held out"
        )

    def _set_actions(
        self, head: Enumerated, log: Log, offered: list[str], only_tried: bool
    ) -> None:
        """`offered` are the labels that a mask has entries for, whether or not they are kept."""
        tried = np.unique(match_actions(log, self.spaces))
        if only_tried and len(tried) < head.width:
            self.env_actions = tried
            head = replace(head, actions=[head.actions[x] for x in tried])
        if len(offered) > head.width:
            head = replace(head, offered=offered)
        self.spaces = replace(self.spaces, head=head)

    def policy(self, fitter: Fitter, params: Params) -> Policy:
        params = params.unbounded() if self.bars_actions else params
        return Policy(self.spaces, fitter.method, params, fitter.config.fit.gamma, self.guard)

    def save(self) -> tuple[Json, Arrays]:
        """With another learning rate or processor, a resumed run would make another guard."""
        if not self.guard:
            return {}, {}
        return {"guard": self.guard.describe()}, self.guard.params.named("guard/")

    def take_guard(self, checkpoint: Path) -> None:
        with archive.opened(checkpoint, "checkpoint") as (meta, arrays):
            if "guard" in meta and meta["log"] == self.fingerprint:
                self.guard = Guard.read_from(meta["guard"], arrays)

    def add_to(self, fitter: Fitter) -> None:
        """Fit the guard, and give every seed the training rows with its masks."""
        if self.is_guarded and not self.guard:
            self.guard = make_guard(self.config, self.data)
        guard = self.guard
        rows = self.data.rows.at(0, ~self.held_out)
        mask, next_mask = rows.mask, rows.next_mask
        if guard:
            mask, next_mask = guard.allowed(rows.obs, mask), guard.allowed(rows.next_obs, next_mask)
        elif not mask.size:
            mask = next_mask = np.ones((self.count, self.mask_width), bool)
        rows = rows._replace(mask=mask, next_mask=next_mask)
        follows = self.data.follows & ~np.roll(self.held_out, -1)
        fitter.add(np.arange(fitter.config.num_seeds), rows.at(None), follows[None, ~self.held_out])

    def judge(self, policy: Policy, seed: int) -> Record:
        """The policy's estimated value and its Bellman error, on episodes it has not trained on."""
        data = self.data
        unseen = self.held_out if self.held_out.any() else ~self.held_out
        every_row = np.arange(len(unseen))[None]
        start_values = fqe.start_values(self.helper, seed, policy, data, every_row)[0]
        rows = data.rows.at(0, unseen)
        next_value = policy.value_of(rows.next_obs, policy.choose(rows.next_obs, rows.next_mask))
        target = rows.reward + rows.discount * next_value
        error = policy.value_of(rows.obs, rows.action) - target
        return {
            "eval/estimated_return": float(start_values[unseen[data.starts]].mean()),
            "eval/bellman_error": float(np.sqrt(np.square(error, dtype=float).mean())),
        }
