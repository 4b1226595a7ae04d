"""Gymnasium environments, stepped one after another in this process."""

import numpy as np

from nfq.base.errors import EnvError, explain
from nfq.envs.base import Outcome, as_outcome, outcome_record
from nfq.envs.instance import Instance, Row, close_env
from nfq.envs.task import Task


class SerialEnvs:
    """`Envs` that makes each slot's environment when it is first used, or used after `close`."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.record = outcome_record(task.spaces, task.mask_width)
        self.instances: dict[int, Instance] = {}

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome:
        return as_outcome(self.run(slots, seeds, resetting=True))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        return as_outcome(self.run(slots, actions, resetting=False))

    def run(self, slots: np.ndarray, arguments: np.ndarray, resetting: bool) -> np.ndarray:
        call = self._reset if resetting else self._step
        pairs = zip(
            slots.tolist(), arguments.tolist() if arguments.ndim == 1 else arguments, strict=True
        )
        try:
            rows = [call(*pair) for pair in pairs]
            with np.errstate(over="ignore"):  # the caller reports what does not fit
                return np.array(rows, self.record)
        except (Exception, SystemExit) as error:
            method = "reset" if resetting else "step"
            raise EnvError(f"The environment failed in {method}: {explain(error)}") from error

    def _reset(self, slot: int, seed: int) -> Row:
        if slot not in self.instances:
            self.instances[slot] = Instance(self.task)
        return self.instances[slot].reset(seed)

    def _step(self, slot: int, action: int | np.ndarray) -> Row:
        return self.instances[slot].step(action)

    def close(self) -> None:
        while self.instances:
            close_env(self.instances.popitem()[1].env)
