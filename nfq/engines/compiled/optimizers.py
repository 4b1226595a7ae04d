"""The four optimizers, with torch.optim's arithmetic."""

import math

from numpy import float32 as f32

from nfq.base.jit import Floats, kernel
from nfq.engines.compiled.support import OPTIMIZERS
from nfq.engines.job import ADAM_BETAS, EPSILON, RMSPROP_DECAY, RPROP_FACTORS, RPROP_STEPS

ADAM, RMSPROP, RPROP, SGD = range(len(OPTIMIZERS))


@kernel
def _blend(old: f32, new: f32, decay: float) -> f32:
    # A dead unit's moments decay into denormal numbers, which many CPUs take 100 cycles over.
    value = old + f32(1 - decay) * (new - old)
    return f32(0) if abs(value) < f32(1e-30) else value


@kernel
def descend(
    optimizer: int, lr: float, share: f32, step: int, w: Floats, grad: Floats, m: Floats, v: Floats
) -> None:
    """A share of step number `step`, counted from 1, on weights w with moments m and v."""
    lr *= float(share)
    if optimizer == ADAM:
        rate = f32(lr / (1 - math.pow(ADAM_BETAS[0], float(step))))
        unbias = f32(1 / math.sqrt(1 - math.pow(ADAM_BETAS[1], float(step))))
        for i in range(len(w)):
            m[i] = _blend(m[i], grad[i], ADAM_BETAS[0])
            v[i] = _blend(v[i], grad[i] * grad[i], ADAM_BETAS[1])
            w[i] -= rate * m[i] / (math.sqrt(v[i]) * unbias + f32(EPSILON))
    elif optimizer == RMSPROP:
        for i in range(len(w)):
            v[i] = _blend(v[i], grad[i] * grad[i], RMSPROP_DECAY)
            w[i] -= f32(lr) * grad[i] / (math.sqrt(v[i]) + f32(EPSILON))
    elif optimizer == RPROP:
        for i in range(len(w)):
            agreement = grad[i] * m[i]
            size = v[i] * f32(RPROP_FACTORS[0]) if agreement < 0 else v[i]
            size = size * f32(RPROP_FACTORS[1]) if agreement > 0 else size
            size = f32(RPROP_STEPS[0]) if size < f32(RPROP_STEPS[0]) else size
            v[i] = f32(RPROP_STEPS[1]) if size > f32(RPROP_STEPS[1]) else size
            m[i] = f32(0) if agreement < 0 else grad[i]
            w[i] -= share * v[i] * (f32(m[i] > 0) - f32(m[i] < 0))
    else:
        for i in range(len(w)):
            w[i] -= f32(lr) * grad[i]
