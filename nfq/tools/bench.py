"""Times the update against the loop that most people would write, side by side."""

import contextlib
import functools
import itertools
import multiprocessing
import statistics
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from nfq.base import machine
from nfq.config import replace
from nfq.config.compose import load_config
from nfq.engines.fitter import Fitter
from nfq.engines.torch_engine import TorchEngine
from nfq.replay.rows import Rows
from nfq.run.trainer import Trainer

K = 40
TURN_SECONDS = 0.1
MATRIX_SIDE = 1024
MATRIX_FLOPS = 2 * MATRIX_SIDE**3
ENGINES = {
    "fused": ["fit.engine=fused"],
    "compiled": ["fit.engine=compiled"],
    "cuda": ["device=cuda"],
    "cuda graph": ["device=cuda", "fit.cuda_graph=true"],
}
Times = dict[str, tuple[float, int | None]]  # name -> seconds, and the plain loop's threads
Name = TypeVar("Name", bound=Hashable)


@dataclass(frozen=True)
class Case:
    hidden: tuple[int, ...]
    rows: int
    seeds: int = 1

    def __str__(self) -> str:
        many = f", {self.seeds} seeds" if self.seeds > 1 else ""
        return f"{list(self.hidden)}, {self.rows:,} rows{many}"

    @property
    def flops(self) -> int:
        """The least that the update needs: one forward and one backward pass over the rows."""
        products = [a * b for a, b in itertools.pairwise((4, *self.hidden, 2))]
        return 2 * (3 * sum(products) - products[0]) * self.rows * self.seeds * K


CASES = Case((512, 128), 1024), Case((64, 64), 1024), Case((32, 32), 256), Case((32, 32), 256, 32)


def turn(work: Callable[[], object]) -> float:
    """Seconds for one call. A short one is repeated, or waking the core would be most of it."""
    start, calls = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < TURN_SECONDS:
        work()
        calls += 1
    return seconds / calls


def race(turns: Mapping[Name, Callable[[], float]], rounds: int) -> dict[Name, float]:
    """Median seconds. They take turns, so that a noisy moment costs them all alike."""
    times: dict[Name, list[float]] = {name: [] for name in turns}
    for _ in range(1 + rounds):  # the first round warms up
        for name, take_turn in turns.items():
            time.sleep(0.02)  # lets the last one's threads stop spinning
            times[name].append(take_turn())
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def book_update(case: Case, *words: str) -> tuple[Callable[[], object], Rows[np.ndarray]]:
    """The book's update on real CartPole transitions, and those transitions."""
    sizes = {"net.hidden": case.hidden, "collect.steps": case.rows, "buffer.capacity": case.rows}
    config = replace(
        load_config("preset=book", "eval.every=0", *words), sizes | {"num_seeds": case.seeds}
    )
    with Trainer(config) as trainer:
        trainer.iterate()
    fitter, positions = trainer.fitter, np.arange(case.seeds)
    return repeatable_fit(fitter, positions), fitter.buffer.rows


def repeatable_fit(fitter: Fitter, positions: np.ndarray) -> Callable[[], None]:
    """Each call starts from the same weights. At gamma 1, values would otherwise grow for ever."""
    start, engine = fitter.learner.params.weights.copy(), fitter.engine

    def update() -> None:
        fitter.learner.params.weights[:] = start
        if isinstance(engine, TorchEngine):  # on a GPU it has a copy of its own
            engine.state.weights.copy_(torch.from_numpy(start))
        fitter.fit(positions, 1)

    return update


def plain_update(case: Case, rows: Rows[np.ndarray], threads: int) -> Callable[[], None]:
    """nn.Sequential, autograd, torch.optim, and a forward pass of its own for the targets."""
    layers: list[torch.nn.Module] = []
    for fan_in, fan_out in itertools.pairwise((4, *case.hidden, 2)):
        layers += [torch.nn.Linear(fan_in, fan_out), torch.nn.ReLU()]
    net = torch.nn.Sequential(*layers[:-1])
    optimizer = torch.optim.RMSprop(net.parameters(), lr=5e-4)
    start = {name: value.clone() for name, value in net.state_dict().items()}

    def update() -> None:
        torch.set_num_threads(threads)
        net.load_state_dict(start)
        for seed in range(case.seeds):
            obs, action, reward, next_obs, discount = (torch.from_numpy(x[seed]) for x in rows[:5])
            action = action.long()[:, None]
            for _ in range(K):
                with torch.no_grad():
                    target = reward + discount * net(next_obs).max(1).values
                loss = (net(obs).gather(1, action)[:, 0] - target).pow(2).mul(0.5).mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

    return update


@functools.lru_cache(1)
def _update(case: Case, name: str, threads: int | None) -> Callable[[], object]:
    if threads:
        return plain_update(case, book_update(case, "fit.engine=reference", "fit.k=1")[1], threads)
    return book_update(case, *ENGINES[name])[0]


def _take_turn(case: Case, name: str, threads: int | None) -> float:
    return turn(_update(case, name, threads))


def time_cases(engines: list[str], rounds: int) -> Iterator[tuple[Case, Times]]:
    """Each engine with its own choice of threads, and the plain loop at its best.

    Each has a process of its own: in a shared one, they change each other's memory allocator.
    """
    counts = sorted({min(count, machine.cores()) for count in (1, 2, 4, machine.cores())})
    names: list[tuple[str, int | None]] = [(name, None) for name in engines]
    names += [("plain", count) for count in counts]
    with contextlib.ExitStack() as stack:
        fresh = multiprocessing.get_context("spawn")
        pools = {x: stack.enter_context(fresh.Pool(1)) for x in names if x[1]}
        with machine.brief_spinning():  # as in training; the plain loop keeps torch's default
            pools |= {x: stack.enter_context(fresh.Pool(1)) for x in names if not x[1]}
        for case in CASES:
            turns = {x: functools.partial(pools[x].apply, _take_turn, (case, *x)) for x in names}
            slowest_first = sorted(race(turns, rounds).items(), key=lambda item: -item[1])
            yield case, {name: (seconds, threads) for (name, threads), seconds in slowest_first}


@contextlib.contextmanager
def multiplications() -> Iterator[dict[str, Callable[[], object]]]:
    """Each library's product of two float32 matrices, on all the cores."""
    matrix = np.random.default_rng(0).random((MATRIX_SIDE, MATRIX_SIDE), np.float32)
    tensor = torch.from_numpy(matrix)
    ways: dict[str, Callable[[], object]] = {
        "NumPy": lambda: matrix @ matrix,
        "torch": lambda: tensor @ tensor,
    }
    if torch.backends.mkldnn.is_available():
        packed = tensor.to_mkldnn()
        ways["oneDNN"] = lambda: torch.nn.functional.linear(packed, packed)
    torch.set_num_threads(machine.cores())
    with threadpool_limits(machine.cores()):
        yield ways


def multiply_rate() -> float:
    """That of the fastest single product, in FLOP/s."""
    best = 0.0
    with multiplications() as ways:
        for multiply, _ in itertools.product(ways.values(), range(8)):
            start = time.perf_counter()
            multiply()
            best = max(best, MATRIX_FLOPS / (time.perf_counter() - start))
    return best
