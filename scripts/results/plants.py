"""Three simulated plants, each with the PI control that writes its log.

A row holds what the controller saw at one moment, and the actuator positions that it then chose.
"""

import contextlib
import io
import math
import random
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

Row = dict[str, float]
Control = Callable[[Row], np.ndarray]


class Loop(NamedTuple):
    measured: str
    gain: float  # percent for each unit of error
    reset_steps: float


def steps(rng: random.Random, low: float, high: float, every: float) -> Iterator[float]:
    """A value that jumps to a new one every so many steps, on average."""
    while True:
        value = round(rng.uniform(low, high), 2)
        yield value
        while rng.random() > 1 / every:
            yield value


def drift(rng: random.Random, spread: float, memory: float) -> Iterator[float]:
    value = 0.0
    while True:
        value += -value / memory + rng.gauss(0, spread * math.sqrt(2 / memory))
        yield value


class Plant:
    """Each starts cold, with its actuators shut. They run from 0 to 100."""

    period: int  # seconds
    loops: dict[str, Loop]  # by actuator
    given: str
    ceiling: tuple[str, float]
    wear = 0.02

    def read(self) -> Row:
        raise NotImplementedError

    def apply(self, positions: np.ndarray) -> None:
        raise NotImplementedError

    @classmethod
    def words(cls) -> list[str]:
        """Its objective, as nfq's keys."""
        tracked = ",".join(f"{x.measured}:{x.measured}_sp" for x in cls.loops.values())
        limits = [f"{name}:[0,100]" for name in cls.loops] + ["{}:[null,{}]".format(*cls.ceiling)]
        return [
            f"data.action=[{','.join(cls.loops)}]",
            f"plant.track={{{tracked}}}",
            f"plant.given=[{cls.given}]",
            f"plant.limits={{{','.join(limits)}}}",
            f"plant.wear={cls.wear}",
        ]


class Heater(Plant):
    """The tclab package's model of its two-heater board. The second heater disturbs the first."""

    period, given, ceiling = 10, "Q2", ("T1", 57)
    loops = {"Q1": Loop("T1", 5, 12)}  # noqa: RUF012

    def __init__(self, seed: int) -> None:
        from tclab import TCLabModel

        with contextlib.redirect_stdout(io.StringIO()):
            self.lab = TCLabModel(synced=False)
        random.seed(seed)  # its sensor's noise
        rng, self.time = random.Random(seed), 0
        self.setpoint, self.other = steps(rng, 35, 55, 90), steps(rng, 0, 100, 150)
        self.lab.update(0)
        self.lab.tlast = 0

    def read(self) -> Row:
        other = self.lab.Q2(next(self.other))
        return {"T1": self.lab.T1, "T1_sp": next(self.setpoint), "Q2": other}

    def apply(self, positions: np.ndarray) -> None:
        self.lab.Q1(float(positions[0]))
        self.time += self.period
        self.lab.update(self.time)


class Mixer(Plant):
    """Hot and cold water fill a tank that drains by gravity. Each valve moves both outputs.

    The cold water's temperature is measured. The drain's opening drifts, and is not.
    """

    period, given, ceiling = 5, "supply", ("temp", 52)
    loops = {"cold": Loop("level", 5, 16), "hot": Loop("temp", 6, 12)}  # noqa: RUF012

    def __init__(self, seed: int) -> None:
        self.rng = rng = random.Random(seed)
        self.level_sp, self.temp_sp = steps(rng, 35, 65, 150), steps(rng, 32, 48, 110)
        self.supplies, self.drain = drift(rng, 3, 300), drift(rng, 0.05, 200)
        self.level, self.temp, self.sensed, self.flows = 15.0, 15.0, 15.0, np.zeros(2)

    def read(self) -> Row:
        self.supply = 15 + next(self.supplies)
        return {
            "level": self.level + self.rng.gauss(0, 0.1),
            "temp": self.sensed + self.rng.gauss(0, 0.05),
            "level_sp": next(self.level_sp),
            "temp_sp": next(self.temp_sp),
            "supply": self.supply,
        }

    def apply(self, positions: np.ndarray) -> None:
        opening = 0.35 * (1 + next(self.drain))
        for _ in range(4):
            self.flows += (3.2 * (positions / 100) ** 1.3 - self.flows) / 4
            cold, hot = self.flows.tolist()
            heat = cold * (self.supply - self.temp) + hot * (70 - self.temp)
            self.temp += heat / (self.level + 5) / 4
            self.level += (cold + hot - opening * math.sqrt(self.level)) / 4
            self.level = min(max(self.level, 0), 100)
            self.sensed += (self.temp - self.sensed) / 8


class Exchanger(Plant):
    """Steam heats a stream through an equal-percentage valve. The sensor is six steps downstream.

    The stream's flow is measured. The steam's pressure drifts, and is not.
    """

    period, given, ceiling = 2, "flow", ("outlet", 73)
    # Skogestad's rule, for a dead time of 6 steps, a lag of 12 and the usual gain of 1.2.
    loops = {"steam": Loop("outlet", 0.75, 12)}  # noqa: RUF012

    def __init__(self, seed: int) -> None:
        self.rng = rng = random.Random(seed)
        self.setpoint, self.flows = steps(rng, 50, 70, 120), steps(rng, 0.8, 1.2, 100)
        self.pressure = drift(rng, 0.02, 300)
        self.temp, self.pipe = 20.0, deque([20.0] * 7, 7)

    def read(self) -> Row:
        self.flow = next(self.flows)
        outlet = self.pipe[0] + self.rng.gauss(0, 0.1)
        return {"outlet": outlet, "outlet_sp": next(self.setpoint), "flow": self.flow}

    def apply(self, positions: np.ndarray) -> None:
        steam = (1 + next(self.pressure)) * (10 ** (positions[0] / 100) - 1) / 9
        self.temp += (85 * steam - self.flow * (self.temp - 20)) / 12
        self.pipe.append(self.temp)


PLANTS = {"heater": Heater, "mixer": Mixer, "exchanger": Exchanger}


def pi_control(kind: type[Plant], gain: float = 1, reset: float = 1) -> Control:
    """The plant's own loops, with their gains and reset times multiplied. They do not wind up."""
    loops = list(kind.loops.values())
    gains = gain * np.array([loop.gain for loop in loops])
    rates = gains / (reset * np.array([loop.reset_steps for loop in loops]))
    integral = np.zeros(len(loops))

    def control(row: Row) -> np.ndarray:
        error = np.array([row[f"{x.measured}_sp"] - row[x.measured] for x in loops])
        wanted = gains * error + integral + rates * error
        positions = wanted.clip(0, 100)
        integral[:] += np.where(positions == wanted, rates * error, 0)
        return positions

    return control


def operate(kind: type[Plant], control: Control, rows: int, seed: int) -> dict[str, np.ndarray]:
    """A log, from a cold start."""
    plant, log = kind(seed), []
    for step in range(rows):
        row = plant.read()
        positions = np.atleast_1d(control(row))
        plant.apply(positions)
        log.append(
            {"time": step * kind.period} | row | dict(zip(kind.loops, positions, strict=True))
        )
    return {name: np.array([row[name] for row in log]) for name in log[0]}


class Performance(NamedTuple):
    """For each step."""

    cost: float
    error: float
    travel: float
    outside: float


def performance(kind: type[Plant], log: dict[str, np.ndarray]) -> Performance:
    """Worked out from the log alone, with none of nfq's code."""
    names = [loop.measured for loop in kind.loops.values()]
    error = sum(np.abs(log[name][1:] - log[f"{name}_sp"][:-1]).mean() for name in names)
    travel = sum(np.abs(np.diff(log[name])).mean() for name in kind.loops)
    outside = (log[kind.ceiling[0]][1:] > kind.ceiling[1]).mean()
    return Performance(error + kind.wear * travel + 10 * outside, error, travel, outside)
