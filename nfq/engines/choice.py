"""Three engines for one k-loop, and the rules that pick among them. Each is imported on use."""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from nfq.base import machine
from nfq.base.errors import InputError
from nfq.base.machine import brief_spinning, cores
from nfq.config import Config
from nfq.engines.compiled.support import can_act, can_train
from nfq.engines.job import Engine
from nfq.methods.method import Method, numpy_greedy
from nfq.methods.paper import ActionAsInput
from nfq.networks.actor_and_critics import ActorAndCritics
from nfq.networks.autoregressive import Autoregressive
from nfq.networks.convolutional import Convolutional
from nfq.networks.network import Greedy, Network, Params

if TYPE_CHECKING:
    from nfq.engines.compiled.engine import CompiledEngine

# Weights that the kernels get through in about the time of a trip to a GPU and back.
LARGEST_FOR_KERNELS = 200_000


class Choice(NamedTuple):
    name: str
    engine: type[Engine]
    threads: int


class Acting(NamedTuple):
    greedy: Callable[[Method, Params, int], Greedy]
    context: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext


def choose(config: Config, method: Method, batch_size: int) -> Choice:
    """A rule rather than a timing, so that one config on one machine always gives one result.

    Loading Numba takes a quarter of the time of loading torch, and its kernels are at least as
    fast on the networks that NFQ uses, so on a CPU it wins for short runs and long ones alike.
    """
    on_cpu, network = config.device == "cpu", method.network
    can_compile = can_train(config, method)
    name = config.fit.engine
    if name == "auto":
        name = "compiled" if on_cpu and can_compile else "fused"
    if name == "compiled" and not on_cpu:
        raise InputError("fit.engine=compiled runs on the CPU only. Use fit.engine=auto.")
    if name == "compiled" and not can_compile:
        raise InputError(
            "fit.engine=compiled cannot train this network with these options or this method. "
            "Use fit.engine=auto."
        )
    if config.fit.cuda_graph and not on_cpu and name != "fused":
        raise InputError("fit.cuda_graph=true needs the fused engine. Use fit.engine=auto.")

    engine = _compiled(network) if name == "compiled" else _torch(name, config.device)
    threads = config.threads or min(engine.useful_threads(config, network, batch_size), cores())
    if name != "compiled" and machine.is_inherited("torch"):
        threads = 1  # OpenMP would wait for the parent's threads
    return Choice(name, engine, threads)


def choose_acting(config: Config, network: Network, choice: Choice) -> Acting:
    parts = network.dense_parts()
    is_small = bool(parts) and parts[0].shape.size <= LARGEST_FOR_KERNELS
    on_cpu = config.device == "cpu"
    kernels_can_act = is_small and can_act(network) and not config.fit.method
    if choice.name == "compiled" or (not on_cpu and kernels_can_act):
        return Acting(_compiled(network).greedy)
    if on_cpu and parts:  # the kernels would take longer to load than they save
        return Acting(numpy_greedy)
    from nfq.engines.device import torch_context, torch_greedy

    device = config.device
    return Acting(functools.partial(torch_greedy, device), functools.partial(torch_context, device))


def _compiled(network: Network) -> "type[CompiledEngine]":
    if isinstance(network, ActorAndCritics):
        from nfq.engines.compiled.actor_critic_engine import ActorCriticEngine

        return ActorCriticEngine
    if isinstance(network, Autoregressive):
        from nfq.engines.compiled.factored_engine import FactoredEngine

        return FactoredEngine
    if isinstance(network, Convolutional):
        from nfq.engines.compiled.image_engine import ImageEngine

        return ImageEngine
    from nfq.engines.compiled.engine import CompiledEngine
    from nfq.engines.compiled.paper_engine import PaperEngine

    return PaperEngine if isinstance(network, ActionAsInput) else CompiledEngine


def _torch(name: str, device: str) -> type[Engine]:
    with brief_spinning():
        from nfq.engines.device import check_device
        from nfq.engines.fused import FusedEngine
        from nfq.engines.reference import ReferenceEngine

    if device != "cpu":
        check_device(device)
    return FusedEngine if name == "fused" else ReferenceEngine
