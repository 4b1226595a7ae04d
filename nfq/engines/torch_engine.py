"""What the reference and fused engines share: the losses, the device and the timers.

On the CPU the learner's tensors are its arrays. Elsewhere they stay on the device, and come down
after each fit, for acting and saving.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from nfq.engines import device_buffer
from nfq.engines.device import EventWatch, working_on
from nfq.engines.job import Job, Setup
from nfq.methods.actor_critic import ActorCritic
from nfq.methods.actor_critic_loss import ActorLoss, CriticLoss
from nfq.methods.q_learning import Loss, Scales
from nfq.spaces.enumerated import Enumerated

# Multiply-adds in one forward pass that make a thread of torch's worth its wait.
WORK_PER_THREAD = 2_000_000


class State(NamedTuple):
    """The tensors of a `Learner` that a fit changes."""

    weights: Tensor
    average: Tensor
    moments: Tensor


class TorchEngine:
    def __init__(self, setup: Setup) -> None:
        self.settings, self.network, self.learner = setup.settings, setup.network, setup.learner
        self.threads = setup.threads
        self.device = torch.device(self.settings.device)
        self.on_gpu = self.device.type == "cuda"
        self.loss: Loss | CriticLoss
        self.actor_loss: ActorLoss | None = None
        self.actor_size = self.actuators = 0
        if isinstance(setup.network, ActorCritic):
            self.actor_size, self.actuators = setup.network.actor.size, setup.head.width
            self.loss = CriticLoss(setup.network, self.settings.fit.largest_slope)
            self.actor_loss = ActorLoss(setup.network, self.settings.fit.pull)
        else:
            self.loss = Loss(
                setup.network, cast(Enumerated, setup.head), self.settings.fit.advantage
            )
        self.arrays = self.learner.params.weights, self.learner.average, self.learner.moments
        with working_on(self.device, self.threads):
            self.buffer = device_buffer.on_device(setup.buffer, self.device)
            self.state = State(*map(self.tensor, self.arrays))
        self.events = EventWatch(setup.watch)
        self.phase: Callable[[str], contextlib.AbstractContextManager[object]]
        if not self.settings.profile or self.settings.fit.cuda_graph:
            self.phase = contextlib.nullcontext
        else:
            self.phase = self.events if self.on_gpu else setup.watch

    def precision(self) -> contextlib.AbstractContextManager[object]:
        """For the passes that are differentiated. Targets are always worked out in float32."""
        if self.settings.fit.precision == "float32":
            return contextlib.nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)

    def critics_phase(self) -> contextlib.AbstractContextManager[object]:
        return self.phase("critics") if self.actor_loss else contextlib.nullcontext()

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def scales(self, job: Job, positions: np.ndarray) -> Scales:
        params = self.learner.params
        return Scales(
            obs_mean=self.tensor(params.obs_mean[positions, None]),
            obs_gain=self.tensor(params.obs_gain[positions, None]),
            value_offset=self.tensor(params.value_offset[positions, None]),
            value_scale=self.tensor(params.value_scale[positions, None]),
            lowest=self.tensor(job.bounds[positions, :1]),
            highest=self.tensor(job.bounds[positions, 1:]),
            slope=self.tensor(job.slopes[positions, None]),
        )

    def target_noise(self, job: Job, positions: np.ndarray) -> Tensor:
        return self.tensor(np.stack([job.target_noise(p, self.actuators) for p in positions]))

    def fit(self, job: Job) -> np.ndarray:
        with working_on(self.device, self.threads), torch.enable_grad():
            self.buffer.upload(job.positions)
            statistics = self.k_loop(job).cpu().numpy()
            self._download()
            self.events.read()
        return statistics

    def _download(self) -> None:
        if self.device.type != "cpu":
            for array, tensor in zip(self.arrays, self.state, strict=True):
                array[:] = tensor.cpu().numpy()

    def k_loop(self, job: Job) -> Tensor:
        raise NotImplementedError
