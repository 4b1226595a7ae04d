"""Small logs of plants whose answers are known."""

from collections import deque

import numpy as np

import nfq
from nfq.sources.plant.recording import read_recording

TANK = "data.action=u", "plant.track={y:sp}"


def recorded(columns, *words):
    return read_recording(columns, nfq.load_config(*words))


class Tank:
    """y' = keep * y + effect * (valve + load), some rows later. It rests at 0."""

    def __init__(self, effect=0.2, keep=0.9, dead_time=0, backlash=0, rate=np.inf, curve=0):
        self.effect, self.keep, self.backlash, self.rate = effect, keep, backlash, rate
        self.pipe, self.curve = deque([0.0] * dead_time), curve
        self.level = self.stem = 0.0

    def step(self, u, load):
        reached = min(max(self.stem, u - self.backlash / 2), u + self.backlash / 2)
        self.stem += min(max(reached - self.stem, -self.rate), self.rate)
        flow = np.expm1(self.curve * self.stem) / self.curve if self.curve else self.stem
        self.pipe.append(flow + load)
        self.level = self.keep * self.level + self.effect * self.pipe.popleft()


def pi(gain=0.5, integral_time=10):
    last_error = None

    def control(row, u):
        nonlocal last_error
        error = row["sp"] - row["y"]
        move = error - (error if last_error is None else last_error) + error / integral_time
        last_error = error
        return u + gain * move

    return control


def thermostat(row, u):
    error = row["sp"] - row["y"]
    return 5.0 * np.sign(error) if abs(error) > 0.5 or abs(u) != 5 else u


def in_charge(policy):
    policy.reset(0.0)
    return lambda row, u: policy.act(row)


def operate(
    control=None, rows=4000, swing=5, every=100, load=0.1, dither=0, noise=0.03, seed=0, **plant
):
    """The load wanders about 0, with a memory of 100 rows."""
    rng, tank, control, found = np.random.default_rng(seed), Tank(**plant), control or pi(), []
    setpoints = swing * rng.uniform(-1, 1, rows // every + 1).repeat(every)[:rows]
    u = drift = 0.0
    for setpoint, (error, kick, nudge) in zip(setpoints, rng.normal(size=(rows, 3)), strict=True):
        row = {"y": tank.level + noise * error, "sp": setpoint}
        u = control(row, u)
        drift = 0.99 * drift + load * 0.141 * kick
        tank.step(u + dither * nudge, drift)
        found.append((row["y"], setpoint, u + dither * nudge))
    return dict(zip(("y", "sp", "u"), np.array(found).T, strict=True))


def cost(log, wear=0.0):
    return np.abs(log["y"][1:] - log["sp"][:-1]).mean() + wear * np.abs(np.diff(log["u"])).mean()


def thrift(obs, action, next_obs, terminated):
    return -np.abs(next_obs["y"] - obs["sp"]) - 0.1 * action
