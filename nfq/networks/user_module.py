"""The user's own torch module, as a network on flat weights."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nfq.base.archive import Json
from nfq.base.errors import InputError, explain
from nfq.base.torch_state import plain_float32, seeded
from nfq.networks import arrays
from nfq.networks.arrays import Array
from nfq.networks.dense import DensePart, shrunk
from nfq.networks.module_source import ModuleLayer, ModuleSource

SAVED_AS = "module/acting/"  # how the names of its constants begin in files

ROWS = 7  # in the batch that a module is checked on


class UserModule:
    """The flat weights are its trainable parameters, in the order of `named_parameters`.

    It always runs in eval mode, so that its output follows from its weights and its input alone.
    """

    def __init__(
        self, source: ModuleSource, obs_shape: tuple[int, ...], outputs: int, shrink: float
    ) -> None:
        self.source, self.obs_shape, self.outputs, self.shrink = source, obs_shape, outputs, shrink
        trial = self._make(seed=0)
        with self._named_errors(), plain_float32():
            self.units = check_module(trial, obs_shape, outputs)
        self.module = self._make(seed=0)
        trained = _trained(self.module)
        self.shapes = {name: tuple(tensor.shape) for name, tensor in trained.items()}
        self.sizes = [tensor.numel() for tensor in trained.values()]
        self.size = sum(self.sizes)
        # Buffers and frozen parameters. All seeds share them, and they are saved with the weights.
        tensors = dict(self.module.named_parameters()) | dict(self.module.named_buffers())
        self.constants = {
            SAVED_AS + name: tensor.detach().numpy().copy()
            for name, tensor in tensors.items()
            if name not in trained
        }
        self._constants_on: dict[torch.device, dict[str, Tensor]] = {}

    def __repr__(self) -> str:
        return f"{self.source.label} for {self.obs_shape}, with {self.size:,} weights"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, UserModule):
            return False
        return (self.obs_shape, self.shapes) == (other.obs_shape, other.shapes)

    def __hash__(self) -> int:
        return self.size

    def describe(self) -> Json:
        return {
            "module": self.source.name,
            "obs_shape": self.obs_shape,
            "outputs": self.outputs,
            "shrink": self.shrink,
            "parameters": list(self.shapes.items()),
        }

    def net_keys(self) -> Json:
        return {"shrink": self.shrink}

    def plain_layers(self, weights: np.ndarray) -> list[Any]:
        return [ModuleLayer(self, weights)]

    def dense_parts(self) -> list[DensePart]:
        return []

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        """Those that the module gives itself."""
        trained = _trained(self._make(seed=int(rng.integers(2**31))))
        self.check_shapes([(name, tuple(tensor.shape)) for name, tensor in trained.items()])
        return np.concatenate([tensor.detach().numpy().ravel() for tensor in trained.values()])

    def check_shapes(self, shapes: list[tuple[str, tuple[int, ...]]]) -> None:
        """That weights with these names and shapes are this module's."""
        for theirs, mine in itertools.zip_longest(shapes, self.shapes.items()):
            if theirs != mine:
                raise InputError(
                    f"{self.source.label} must always build the same layers. It has made the "
                    f"parameter {theirs} before, and now makes {mine} in its place."
                )

    def apply(self, weights: Array, obs: Array) -> Array:
        if isinstance(weights, np.ndarray):
            with torch.no_grad(), plain_float32():
                return self.apply(torch.from_numpy(weights), torch.from_numpy(obs)).numpy()
        return shrunk(arrays.for_each_seed(self._apply_one, weights, obs), self.shrink)

    def state(self, weights: Tensor) -> dict[str, Tensor]:
        """One network's [size] -> all of the module's tensors, by name."""
        device = weights.device
        if device not in self._constants_on:
            constants = self.constants.items()
            self._constants_on[device] = {
                n.removeprefix(SAVED_AS): torch.from_numpy(x).to(device) for n, x in constants
            }
        parts = zip(self.shapes.items(), weights.split(self.sizes), strict=True)
        trained = {name: part.view(shape) for (name, shape), part in parts}
        return trained | self._constants_on[device]

    def _apply_one(self, weights: Tensor, obs: Tensor) -> Tensor:
        inputs = obs.reshape(len(obs), *self.obs_shape).clone()  # the module may write to it
        with _ONE_AT_A_TIME, self._named_errors():
            outputs: Tensor = torch.func.functional_call(self.module, self.state(weights), inputs)
        return outputs

    def _make(self, seed: int) -> nn.Module:
        make: Callable[..., object] = self.source.function
        with self._named_errors(), plain_float32(), seeded(seed):
            module = make(self.obs_shape, self.outputs)
            if not isinstance(module, nn.Module):
                raise InputError(f"It must return a torch.nn.Module, but returned {module!r:.80}.")
            module = module.to("cpu", torch.float32).eval()
            for layer in module.modules():
                if isinstance(layer, nn.RNNBase):  # cuDNN differentiates it only in training mode
                    layer.dropout = 0.0
                    layer.train()
            with torch.no_grad():  # lazy layers get their weights in the first pass
                module(torch.zeros(2, *self.obs_shape, dtype=torch.float32))
        return module

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            call = f"{self.source.label}({self.obs_shape}, {self.outputs})"
            raise InputError(f"Cannot use the module from {call}. {explain(error):.600}") from error


# functional_call swaps the module's tensors while it runs, and threads share the module.
_ONE_AT_A_TIME = threading.RLock()


def _trained(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}


def check_module(module: nn.Module, obs_shape: tuple[int, ...], outputs: int) -> int:
    """That its weights can be copied, averaged and fitted. It is not fit for use afterwards.

    Returns how many activations it computes for one row.
    """
    generator = torch.Generator().manual_seed(0)
    obs = torch.randn(ROWS, *obs_shape, generator=generator, dtype=torch.float32)
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        _check_has_no_state(module, obs)
        module.eval()
        together = _output(module, obs, outputs)
        if not together.requires_grad:
            raise InputError("Its output depends on no trainable parameter.")
        if not together.isfinite().all():
            raise InputError("Its output is NaN or infinite for ordinary inputs.")
        together.sum().backward()
        if not torch.equal(together, _output(module, obs, outputs)):
            raise InputError(
                "It gives different outputs for the same input, even in eval mode. Remove its "
                "noise or its memory: collect.epsilon explores, and env.history remembers."
            )
        alone = _output(module, obs[-1:], outputs)
        if not torch.allclose(alone, together[-1:], rtol=1e-3, atol=1e-4):
            raise InputError("Its output for one row depends on the other rows in the batch.")
        return _count_activations(module, obs)


def _output(module: nn.Module, obs: Tensor, outputs: int) -> Tensor:
    output = module(obs.clone())
    if not isinstance(output, Tensor):
        raise InputError(f"Its output must be one tensor, but is a {type(output).__name__}.")
    if output.shape != (len(obs), outputs):
        raise InputError(
            f"Its output has the wrong shape: {list(output.shape)} for the input "
            f"{list(obs.shape)}. It must be {[len(obs), outputs]}."
        )
    if output.dtype != torch.float32:
        raise InputError(f"Its output must be float32, but is {output.dtype}.")
    return output


def _check_has_no_state(module: nn.Module, obs: Tensor) -> None:
    for name, part in module.named_modules():
        if "BatchNorm" in type(part).__name__ or getattr(part, "track_running_stats", False):
            raise InputError(
                f"Its layer {name or 'itself'}, a {type(part).__name__}, uses batch or running "
                "statistics, which a target network cannot share. Use LayerNorm or GroupNorm."
            )
    before = {name: buffer.clone() for name, buffer in module.named_buffers()}
    module.train()(obs.clone())
    for name, buffer in module.named_buffers():
        if name not in before or not torch.equal(buffer, before[name]):
            raise InputError(
                f"Its buffer {name} changes as it runs, like running statistics. Only trainable "
                "parameters may change. The inputs are already scaled."
            )


def _count_activations(module: nn.Module, obs: Tensor) -> int:
    """As far as autograd keeps them."""
    sizes = []

    def count(tensor: Tensor) -> Tensor:
        if tensor.dim() and len(tensor) % ROWS == 0:
            sizes.append(tensor.numel() // ROWS)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        module(obs.clone())
    return sum(sizes)
