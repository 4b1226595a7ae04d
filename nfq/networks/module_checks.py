"""What a user's module must be for its weights to be copied, averaged and fitted."""

import torch
from torch import Tensor, nn

from nfq.base.errors import InputError

ROWS = 7


def check_module(module: nn.Module, obs_shape: tuple[int, ...], outputs: int) -> int:
    """Returns how many activations it computes for one row. The module is not fit for use after."""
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
