"""Three engines for one k-loop, and the rule that picks among them. Each is imported on use."""

import importlib.util
from typing import NamedTuple

from nfq import network
from nfq.config import Config
from nfq.errors import InputError, require
from nfq.machine import brief_spinning, cores
from nfq.network import Layout, MakeActor
from nfq.update.job import Engine

# Multiply-adds in one forward pass that make a thread of torch's, or of ours, worth its wait.
TORCH_WORK_PER_THREAD = 3_000_000


class Choice(NamedTuple):
    name: str
    threads: int
    engine: type[Engine]
    make_actor: MakeActor


def choose(config: Config, layout: Layout, rows: int) -> Choice:
    """A rule rather than a timing, so that one config on one machine always gives one result.

    Loading Numba takes a quarter of the time of loading torch, and its kernels are at least as
    fast on the networks that NFQ uses, so on a CPU it wins for short runs and long ones alike.
    """
    name, on_cpu = config.fit.engine, config.device == "cpu"
    able = ["compiled", "fused", "reference"]
    if layout.paper:  # the compiled engine sees only the action that was taken
        able = ["compiled"] * (layout.shrink == 1 and not config.fit.advantage) + ["reference"]
    if name == "auto":
        can_compile = on_cpu and importlib.util.find_spec("numba")
        name = next(name for name in able if can_compile or name != "compiled")
    if name not in able:
        raise InputError(
            f"fit.engine={name} cannot train this net.paper=true. Use fit.engine=auto."
        )
    if config.fit.cuda_graph and (on_cpu or name != "fused"):
        raise InputError("fit.cuda_graph=true needs device=cuda and the fused engine.")
    if name == "compiled":
        if not on_cpu:
            raise InputError("fit.engine=compiled runs on the CPU only. Use fit.engine=auto.")
        require("numba", "fast")
        from nfq.update import compiled

        useful = config.num_seeds * compiled.useful_threads(layout, rows)
        threads = config.threads or min(useful, cores())
        if layout.paper:
            from nfq.update.compiled.paper import PaperEngine

            return Choice(name, threads, PaperEngine, network.make_actor)
        return Choice(name, threads, compiled.CompiledEngine, compiled.make_actor)

    with brief_spinning():
        from nfq.update import device, fused, reference

    if not on_cpu:
        device.check_device(config.device)
    work = rows * layout.size * (config.num_seeds if name == "fused" else 1)
    threads = config.threads or min(max(work // TORCH_WORK_PER_THREAD, 1), cores())
    engine = fused.FusedEngine if name == "fused" else reference.ReferenceEngine
    return Choice(name, threads, engine, network.make_actor)
