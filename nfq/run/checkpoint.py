"""A run's checkpoint. Each part of the loop names its own arrays in it."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nfq.base import archive, shell
from nfq.base.archive import Arrays, Json
from nfq.base.errors import InputError
from nfq.run.frame_files import FrameFiles
from nfq.training.loop import Loop
from nfq.training.progress import Progress


class Checkpoint(NamedTuple):
    meta: Json
    arrays: Arrays
    frames: list[range]  # the numbers of those that each seed's rows need, where they hold images

    @classmethod
    def of(
        cls, loop: Loop, metrics_size: int, frame_files: FrameFiles | None = None
    ) -> "Checkpoint":
        """It stays good to write while the next iteration runs or fails.

        The rows are views. That iteration may overwrite some, but a run resumed from the
        checkpoint overwrites the same ones before it reads them.
        """
        meta, arrays = loop.source.save()
        meta |= {"seconds": dict(loop.watch.seconds), "metrics_size": metrics_size}
        meta |= {"threshold": loop.source.threshold, "log": loop.source.fingerprint}
        state, buffer = loop.state(), loop.fitter.buffer
        arrays |= {name: array.copy() for name, array in state.items()} | buffer.ring()
        return cls(meta, arrays, frame_files.needed() if frame_files else [])

    def write(self, path: Path, frame_files: FrameFiles | None = None) -> None:
        meta = self.meta | ({"frames": frame_files.write(self.frames)} if frame_files else {})
        archive.save(path, "checkpoint", meta, self.arrays, durable=True)
        if frame_files:
            frame_files.delete_others()

    def rewind(self, progress: Progress) -> None:
        """Undo what an interrupted iteration did to the scores and the policies."""
        archive.copy_into(progress.state(), self.arrays)
        progress.final = None


def restore(path: Path, loop: Loop, frame_files: FrameFiles | None = None) -> tuple[int, int]:
    """Returns the bytes of metrics.jsonl that it covers, and how many episodes were lost."""
    with archive.opened(path, "checkpoint") as (meta, arrays):
        if meta.get("log") != loop.source.fingerprint:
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
    meta: Json, arrays: Mapping[str, np.ndarray], loop: Loop, frame_files: FrameFiles | None
) -> tuple[int, int]:
    if meta["format"] == 1:
        arrays = dict(arrays)
        _upgrade_format_1(arrays, loop.spaces.head.width)
    archive.copy_into(loop.state(), arrays)
    archive.copy_into(loop.fitter.buffer.ring(), arrays)  # the state says how many rows there are
    if frame_files:
        frame_files.read(meta["frames"])
    loop.watch.seconds.update(meta["seconds"])
    if meta["threshold"] < loop.source.threshold:
        loop.progress.solved_at[:] = -1
    return meta["metrics_size"], loop.source.restore(arrays)


def _upgrade_format_1(arrays: Arrays, actions: int) -> None:
    """It counted no evaluation steps, and searched for as long as all rewards were equal."""
    least, most = arrays["scaler/step_rewards"].T
    has_ending = ~np.isnan(arrays["scaler/endings"][:, 0])
    arrays["scaler/action_rewards"] = np.repeat(least[:, None], actions, 1)
    arrays["scaler/state_matters"] = (least < most) | has_ending
    for name in "since_better", "last_length", "eval_steps", "check_steps":
        arrays[f"progress/{name}"] = np.zeros(len(least))
