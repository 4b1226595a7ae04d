"""A run's checkpoint. Every name in the file is spelt out here, so no refactoring can change it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nfq.base import archive, shell
from nfq.base.errors import InputError
from nfq.networks.build import module_constants
from nfq.policy.file import name_params
from nfq.policy.plant.controller import Controller
from nfq.policy.plant.file import read_controller, write_controller
from nfq.replay.frames import FrameBuffer
from nfq.run.frame_files import FrameFiles
from nfq.training.loop import Loop
from nfq.training.progress import Progress

Arrays = dict[str, np.ndarray]


class Checkpoint(NamedTuple):
    meta: dict[str, Any]
    arrays: Arrays
    frames: list[range]  # the numbers of those that each seed's rows need, where they hold images

    @classmethod
    def of(cls, loop: Loop, metrics_size: int) -> "Checkpoint":
        """It stays good to write while the next iteration runs or fails.

        The rows are views. That iteration may overwrite some, but a run resumed from the
        checkpoint overwrites the same ones before it reads them.
        """
        meta = {
            "seconds": dict(loop.watch.seconds),
            "metrics_size": metrics_size,
            "threshold": loop.settings.stop.threshold,
            "log": _fingerprint(loop),
        }
        arrays = {name: array.copy() for name, array in _state(loop).items()} | _rows(loop)
        if loop.collector:
            arrays["replay/actions"] = np.concatenate(loop.collector.actions)
            arrays["replay/ends"] = np.cumsum([len(past) for past in loop.collector.actions])
        if plant := loop.problem.plant:  # on another processor, tuning it again would give another
            meta["plant"], controllers_arrays = write_controller(plant.controller)
            arrays |= controllers_arrays
        frames = []
        if isinstance(buffer := loop.fitter.buffer, FrameBuffer):
            frames = [buffer.needed(position) for position in range(loop.settings.num_seeds)]
        return cls(meta, arrays, frames)

    def write(self, path: Path, frame_files: FrameFiles | None = None) -> None:
        meta = self.meta | ({"frames": frame_files.write(self.frames)} if frame_files else {})
        archive.save(path, "checkpoint", meta, self.arrays, durable=True)
        if frame_files:
            frame_files.delete_others()

    def rewind(self, progress: Progress) -> None:
        """Undo what an interrupted iteration did to the scores and the policies."""
        _copy_into(_progress(progress), self.arrays)


class Restored(NamedTuple):
    metrics_size: int  # the bytes of metrics.jsonl that the checkpoint covers
    lost_episodes: int  # running ones that did not repeat themselves


def saved_controller(path: Path) -> Controller | None:
    with archive.opened(path, "checkpoint") as (meta, arrays):
        return read_controller(meta["plant"], arrays) if "plant" in meta else None


def restore(path: Path, loop: Loop, frame_files: FrameFiles | None = None) -> Restored:
    with archive.opened(path, "checkpoint") as (meta, arrays):
        if meta.get("log") != _fingerprint(loop):
            raise InputError(
                "The log has changed since this run began. To train on with other logs, start a "
                f"new run with init_from={shell.quote(path.parent)}."
            )
        try:
            return _restore(meta, arrays, loop, frame_files)
        except InputError:
            raise
        except (KeyError, ValueError) as error:
            raise InputError(f"{path} does not fit this run's config: {error}.") from None


def _restore(
    meta: dict[str, Any],
    arrays: Mapping[str, np.ndarray],
    loop: Loop,
    frame_files: FrameFiles | None,
) -> Restored:
    if meta["format"] == 1:
        arrays = dict(arrays)
        _upgrade_format_1(arrays, loop.spaces.head.width)
    _copy_into(_state(loop), arrays)
    _copy_into(_rows(loop), arrays)  # second, since the state says how many there are
    if frame_files:
        frame_files.read(meta["frames"])
    loop.watch.seconds.update(meta["seconds"])
    if meta["threshold"] < loop.settings.stop.threshold:
        loop.progress.solved_at[:] = -1
    lost = 0
    if loop.collector:
        actions = np.split(arrays["replay/actions"], arrays["replay/ends"][:-1])
        lost = loop.collector.replay(actions)
    return Restored(meta["metrics_size"], lost)


def _upgrade_format_1(arrays: Arrays, actions: int) -> None:
    """It counted no evaluation steps, and searched for as long as all rewards were equal."""
    least, most = arrays["scaler/step_rewards"].T
    has_ending = ~np.isnan(arrays["scaler/endings"][:, 0])
    arrays["scaler/action_rewards"] = np.repeat(least[:, None], actions, 1)
    arrays["scaler/state_matters"] = (least < most) | has_ending
    for name in "since_better", "last_length", "eval_steps", "check_steps":
        arrays[f"progress/{name}"] = np.zeros(len(least))


def _copy_into(live: Arrays, saved: Mapping[str, np.ndarray]) -> None:
    for name, array in live.items():
        values = saved[name]
        if values.shape != array.shape:
            raise ValueError(f"{name} is {values.shape}, not {array.shape}")
        array[...] = values


def _fingerprint(loop: Loop) -> int | None:
    if loop.problem.plant:
        return loop.problem.plant.recording.fingerprint
    return loop.problem.dataset.fingerprint if loop.problem.dataset else None


def _state(loop: Loop) -> Arrays:
    """Everything that changes, but for the buffer's rows."""
    learner, scaler = loop.fitter.learner, loop.fitter.scaler
    arrays = {
        "learner/average": learner.average,
        "learner/moments": learner.moments,
        **name_params(learner.params, "nets/"),
        "scaler/obs": scaler.obs.totals,
        "scaler/reward": scaler.reward.totals,
        "scaler/step_rewards": scaler.step_rewards.ends,
        "scaler/endings": scaler.endings.ends,
        "scaler/action_rewards": scaler.action_rewards,
        "scaler/state_matters": scaler.state_matters,
        "buffer/added": loop.fitter.buffer.added,
        **_progress(loop.progress),
        **module_constants(loop.network),
    }
    if isinstance(loop.fitter.buffer, FrameBuffer):
        arrays["buffer/frames_added"] = loop.fitter.buffer.frames_added
    if collector := loop.collector:
        arrays |= {
            "collector/obs": collector.obs,
            "collector/mask": collector.mask,
            "collector/episode": collector.episode,
            "collector/returns": collector.returns,
            "collector/lengths": collector.lengths,
            "collector/running": collector.running,
        }
    return arrays


def _progress(progress: Progress) -> Arrays:
    return {
        "progress/iterations": progress.iterations,
        "progress/evaluated": progress.evaluated,
        "progress/solved_at": progress.solved_at,
        "progress/diverged": progress.diverged,
        "progress/best_score": progress.best_score,
        "progress/last_score": progress.last_score,
        "progress/since_better": progress.since_better,
        "progress/last_length": progress.last_length,
        "progress/eval_steps": progress.eval_steps,
        "progress/check_steps": progress.check_steps,
        **name_params(progress.best, "progress/best/"),
        **name_params(progress.last, "progress/last/"),
    }


def _rows(loop: Loop) -> Arrays:
    """Those of a log, and hints, are made again."""
    rows = loop.fitter.buffer.ring()
    return {
        "rows/obs": rows.obs,
        "rows/action": rows.action,
        "rows/reward": rows.reward,
        "rows/next_obs": rows.next_obs,
        "rows/discount": rows.discount,
        "rows/mask": rows.mask,
        "rows/next_mask": rows.next_mask,
    }
