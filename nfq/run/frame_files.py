"""The frames of a checkpoint. They lie beside it, in files that are each written once."""

import contextlib
from pathlib import Path

from nfq.base import archive, files
from nfq.base.errors import InputError
from nfq.replay.frames import FrameBuffer

FILE_BYTES = 2**26  # before compression

Span = list[int]  # a seed's position, a file's first frame, and the one after its last


class FrameFiles:
    def __init__(self, folder: Path, buffer: FrameBuffer) -> None:
        self.folder, self.buffer = folder, buffer
        self.spans: list[Span] = []  # those on the disk, each seed's in order

    def needed(self) -> list[range]:
        """For each seed, the numbers of the frames that its rows refer to now."""
        return [self.buffer.needed(position) for position in range(len(self.buffer.frames))]

    def write(self, needed: list[range]) -> list[Span]:
        """Save those of each seed's frames that are new. Returns the files that hold them all."""
        with files.writing(self.folder):
            self.folder.mkdir(exist_ok=True)
        self.spans = [span for span in self.spans if span[2] > needed[span[0]].start]
        most = max(FILE_BYTES // self.buffer.frames[0, 0].nbytes, 1)
        for position, numbers in enumerate(needed):
            ends = (end for owner, _, end in self.spans if owner == position)
            for first in range(max(ends, default=numbers.start), numbers.stop, most):
                end = min(first + most, numbers.stop)
                arrays = {"frames": self.buffer.read(position, range(first, end))}
                span = [position, first, end]
                archive.save(self._path(span), "frames file", {}, arrays, True, compressed=True)
                self.spans.append(span)
        return self.spans

    def delete_others(self) -> None:
        """Only once the checkpoint that no longer names them is on the disk."""
        for path in set(self.folder.glob("*_*_*.npz")) - set(map(self._path, self.spans)):
            with contextlib.suppress(OSError):
                path.unlink()

    def read(self, spans: list[Span]) -> None:
        """Into a buffer whose rows are restored."""
        needed = self.needed()
        self.buffer.make_room(max(map(len, needed)), kept=[])
        for span in spans:
            position, first, end = span
            frames = archive.load(self._path(span), "frames file")[1]["frames"]
            if frames.shape != (end - first, self.buffer.frames.shape[2]):
                raise InputError(f"{self._path(span)} does not belong to this run's checkpoint.")
            start = max(first, needed[position].start)
            self.buffer.write(position, start, frames[start - first :])
        self.spans = spans

    def _path(self, span: Span) -> Path:
        position, first, end = span
        return self.folder / f"{position:d}_{first:d}_{end:d}.npz"
