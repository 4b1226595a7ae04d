"""Three engines for one k-loop, and the rule that picks among them. Each is imported on use."""

from typing import NamedTuple

from nfq.base.errors import InputError
from nfq.base.machine import brief_spinning, cores
from nfq.config import Settings
from nfq.model.actor_critic import ActorCritic
from nfq.model.network import Network
from nfq.update.compiled.support import supports
from nfq.update.job import Engine


class Choice(NamedTuple):
    name: str
    engine: type[Engine]
    threads: int


def choose(settings: Settings, network: Network, batch_size: int) -> Choice:
    """A rule rather than a timing, so that one config on one machine always gives one result.

    Loading Numba takes a quarter of the time of loading torch, and its kernels are at least as
    fast on the networks that NFQ uses, so on a CPU it wins for short runs and long ones alike.
    """
    on_cpu = settings.device == "cpu"
    can_compile = supports(settings, network)
    name = settings.fit.engine
    if name == "auto":
        name = "compiled" if on_cpu and can_compile else "fused"
    if name == "compiled" and not on_cpu:
        raise InputError("fit.engine=compiled runs on the CPU only. Use fit.engine=auto.")
    if name == "compiled" and not can_compile:
        raise InputError(
            "fit.engine=compiled cannot train this network with these options. Use fit.engine=auto."
        )
    if settings.fit.cuda_graph and (on_cpu or name != "fused"):
        raise InputError("fit.cuda_graph=true needs device=cuda and the fused engine.")

    engine = _compiled(settings, network) if name == "compiled" else _torch(name, settings.device)
    threads = settings.threads
    if threads == "auto":
        threads = min(engine.useful_threads(settings, network, batch_size), cores())
    return Choice(name, engine, threads)


def _compiled(settings: Settings, network: Network) -> type[Engine]:
    if isinstance(network, ActorCritic):
        from nfq.update.compiled.actor_critic_engine import ActorCriticEngine

        return ActorCriticEngine
    from nfq.update.compiled.engine import CompiledEngine
    from nfq.update.compiled.patterns import PatternEngine

    return PatternEngine if settings.net.action_is_input else CompiledEngine


def _torch(name: str, device: str) -> type[Engine]:
    with brief_spinning():
        from nfq.update.device import check_device
        from nfq.update.fused import FusedEngine
        from nfq.update.reference import ReferenceEngine

    if device != "cpu":
        check_device(device)
    if name == "fused":
        return FusedEngine
    return ReferenceEngine
