"""Gymnasium environments, stepped one after another in this process."""

import numpy as np

from nfq.base.errors import EnvError, explain
from nfq.envs.base import Outcome, Task, as_outcome, outcome_record
from nfq.envs.instance import Instance, Row, close_env
from nfq.spaces.observations import Spaces


class SerialEnvs:
    """`Envs` that makes each slot's environment when it is first used, or used after `close`."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.record = outcome_record(task.spaces, task.mask_width)
        self.instances: dict[int, Instance] = {}
        is_one_box = type(task.spaces) is Spaces and bool(task.spaces.shape)
        self.is_trusted = task.is_builtin and is_one_box and not (task.mask_width or task.lives)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome:
        return as_outcome(self.run(slots, seeds, resetting=True))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        if not self.is_trusted:
            return as_outcome(self.run(slots, actions, resetting=False))
        try:
            return self._step_trusted(slots, actions)
        except Exception as error:
            raise _failure("step", error) from error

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
            raise _failure("reset" if resetting else "step", error) from error

    def _step_trusted(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        """Their results need no check each, so they are converted all at once."""
        instances, count = self.instances, len(slots)
        pairs = zip(slots.tolist(), self.task.spaces.head.decode_each(actions), strict=True)
        results = [instances[slot].env.step(action) for slot, action in pairs]
        obs, rewards, terminated, truncated, _ = zip(*results, strict=True)
        raw, reward = np.array(obs, np.float32).reshape(count, -1), np.array(rewards, np.float32)
        outcome = Outcome.plain(raw, reward, np.array(truncated, bool))
        return outcome._replace(terminated=np.array(terminated, bool))

    def _reset(self, slot: int, seed: int) -> Row:
        if slot not in self.instances:
            self.instances[slot] = Instance(self.task)
        return self.instances[slot].reset(seed)

    def _step(self, slot: int, action: int | np.ndarray) -> Row:
        return self.instances[slot].step(action)

    def close(self) -> None:
        while self.instances:
            close_env(self.instances.popitem()[1].env)


def _failure(method: str, error: BaseException) -> EnvError:
    return EnvError(f"The environment failed in {method}: {explain(error)}")
