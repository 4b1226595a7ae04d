"""The replay buffer as tensors. On the CPU they are its arrays; elsewhere only new rows go up."""

import numpy as np
import torch
from torch import Tensor

from nfq.replay.buffer import Buffer
from nfq.replay.frames import FrameBuffer
from nfq.replay.rows import Rows

BYTES_AT_ONCE = 2**26


def on_device(buffer: Buffer, device: torch.device) -> "DeviceBuffer":
    if isinstance(buffer, FrameBuffer):
        return DeviceFrames(buffer, device)
    return DeviceBuffer(buffer, device)


class DeviceBuffer:
    def __init__(self, buffer: Buffer, device: torch.device) -> None:
        self.host, self.device = buffer, device
        self.rows = Rows(*map(self._mirror, buffer.rows))
        self.uploaded = np.zeros_like(buffer.added)
        self.restated = buffer.restated.copy()

    @property
    def is_shared(self) -> bool:
        return self.device.type == "cpu"

    def upload(self, positions: np.ndarray) -> None:
        """For seeds that have all had the same number of rows. They share each copy."""
        if self.is_shared:
            return
        host = self.host
        start, end = int(self.uploaded[positions].min()), int(host.added[positions[0]])
        held = np.arange(host.size(positions[0]))
        new = held if end - start >= len(held) else host.slots(start, end)
        for mine, column in zip(self.rows, host.rows, strict=True):
            self._copy(mine, column, positions[:, None] * host.capacity + new)
        self.uploaded[positions] = end

        outdated = positions[self.restated[positions] != host.restated[positions]]
        places = outdated[:, None] * host.capacity + held
        self._copy(self.rows.reward, host.rows.reward, places)
        self._copy(self.rows.discount, host.rows.discount, places)
        self.restated[positions] = host.restated[positions]

    def batch(self, positions: Tensor, numbers: Tensor) -> Rows[Tensor]:
        """Rows [P, N] by their numbers."""
        rows = self.rows.at(positions[:, None], numbers.long())
        return rows if rows.action.is_floating_point() else rows._replace(action=rows.action.long())

    def _mirror(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self.is_shared else torch.zeros_like(tensor, device=self.device)

    def _copy(self, mine: Tensor, column: np.ndarray, places: np.ndarray) -> None:
        """The places count through the first two axes."""
        if not column.size:
            return
        source, places = column.reshape(-1, *column.shape[2:]), places.ravel()
        most = max(BYTES_AT_ONCE // source[0].nbytes, 1)
        for first in range(0, len(places), most):
            part = places[first : first + most]
            index, values = (torch.from_numpy(x).to(self.device) for x in (part, source[part]))
            mine.flatten(0, 1).index_copy_(0, index, values)


class DeviceFrames(DeviceBuffer):
    host: FrameBuffer

    def __init__(self, buffer: FrameBuffer, device: torch.device) -> None:
        super().__init__(buffer, device)
        self.frames = self._mirror(buffer.frames)
        self.frames_uploaded = np.zeros_like(buffer.frames_added)

    def upload(self, positions: np.ndarray) -> None:
        super().upload(positions)
        host = self.host
        if self.frames.shape != host.frames.shape:  # the ring has grown
            del self.frames
            self.frames = self._mirror(host.frames)
            self.frames_uploaded[:] = 0
        if self.is_shared:
            return
        length, places = host.frames.shape[1], []
        for position in positions.tolist():
            end = int(host.frames_added[position])
            numbers = np.arange(max(self.frames_uploaded[position], end - length), end)
            places.append(position * length + numbers % length)
            self.frames_uploaded[position] = end
        self._copy(self.frames, host.frames, np.concatenate(places))

    def batch(self, positions: Tensor, numbers: Tensor) -> Rows[Tensor]:
        rows, length = super().batch(positions, numbers), self.frames.shape[1]
        packing = self.host.packing

        def states(stacks: Tensor) -> Tensor:
            places = positions[:, None, None] * length + stacks % length
            frames = self.frames.flatten(0, 1).index_select(0, places.flatten())
            pixels = frames[:, : packing.pixels].reshape(*numbers.shape, -1)
            if not packing.readings:
                return pixels
            readings = frames[:, packing.first_reading :].view(torch.float32)
            return torch.cat([pixels, readings.reshape(*numbers.shape, -1)], 2)

        return rows._replace(obs=states(rows.obs), next_obs=states(rows.next_obs))
