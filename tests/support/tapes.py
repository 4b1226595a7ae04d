"""Stand-ins for CUDA graphs and for a count of launches, on any device."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only


class Count(TorchDispatchMode):
    """Of the operations that would launch a kernel or a graph, and of the copies to a device."""

    launches = copies = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if operation is torch.ops.aten._to_copy.default and args[0].device != result.device:
            self.copies += 1
        elif not operation.is_view:
            self.launches += 1
        return result


class Tape(TorchDispatchMode):
    """Like a graph, it repeats torch's operations on the same tensors, and none of the Python."""

    def __init__(self):
        super().__init__()
        self.calls, self.has_played = [], False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    def replay(self):
        torch.zeros(0)  # the one launch
        if self.has_played:
            with _disable_current_modes(), torch.no_grad():
                self._play()
        self.has_played = True  # recording did the work, where a capture does none

    def _play(self):
        newer = {}

        def newest(tensor):
            return newer.get(id(tensor), tensor)

        for operation, args, kwargs, recorded in self.calls:
            args, kwargs = tree_map_only(torch.Tensor, newest, (args, kwargs))
            result = operation(*args, **kwargs)
            newer |= zip(map(id, tree_leaves(recorded)), tree_leaves(result), strict=True)


class TapeRecorder:
    def capture(self, work):
        with Tape() as tape:
            work()
        return tape.replay
