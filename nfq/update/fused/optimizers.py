"""One optimizer step on flat weights, with torch.optim's arithmetic but not its import."""

import numpy as np
import torch
from torch import Tensor

from nfq.update.job import ADAM_BETAS, EPSILON, RMSPROP_DECAY, RPROP_FACTORS, RPROP_STEPS, Job


def schedule(job: Job) -> np.ndarray:
    """[steps, 4]: the rate, epsilon, `keep` and `blend` of each step.

    They travel as a tensor so that a CUDA graph can replay with new ones. Adam's two bias
    corrections are folded into the first two.
    """
    table = np.tile([job.lr, EPSILON, job.keep, job.blend], (job.steps, 1))
    if job.config.optimizer.name == "adam":
        step = job.steps_before + np.arange(1, job.steps + 1)
        table[:, :2] *= np.sqrt(1 - ADAM_BETAS[1] ** step)[:, None]
        table[:, 0] /= 1 - ADAM_BETAS[0] ** step
    return table.astype(np.float32)


def descend(
    name: str, rate: Tensor, eps: Tensor, w: Tensor, g: Tensor, m: Tensor, v: Tensor, spare: Tensor
) -> None:
    """Overwrites g and spare, since a new tensor of this size costs more than the arithmetic."""
    if name == "adam":
        m.lerp_(g, 1 - ADAM_BETAS[0])
        v.lerp_(g.square_(), 1 - ADAM_BETAS[1])
        w.addcdiv_(torch.mul(m, rate, out=g), torch.sqrt(v, out=spare).add_(eps), value=-1)
    elif name == "rmsprop":
        v.lerp_(torch.mul(g, g, out=spare), 1 - RMSPROP_DECAY)
        w.addcdiv_(g.mul_(rate), torch.sqrt(v, out=spare).add_(eps), value=-1)
    elif name == "rprop":
        agreement = torch.mul(g, m, out=spare)
        turned, (shrink, grow) = agreement < 0, RPROP_FACTORS
        v.mul_((agreement > 0).float().mul_(grow - 1).add_(1).masked_fill_(turned, shrink))
        v.clamp_(*RPROP_STEPS)
        m.copy_(g.masked_fill_(turned, 0))
        w.addcmul_(m.sign(), v, value=-1)
    else:
        w.addcmul_(g, rate, value=-1)
