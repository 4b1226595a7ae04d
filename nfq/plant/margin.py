"""The ways in which `plant.margin` allows a model to be wrong."""

from typing import NamedTuple

import numpy as np

DEAD_TIME, GAIN, BACKLASH = 0.2, 0.3, 0.02  # for a margin of 1


class Case(NamedTuple):
    """How a plant differs from its model. Each field may also be an array, for many runs."""

    late: int = 0  # rows of further dead time
    gain: float = 1.0
    backlash: float = 0.0  # as a share of each actuator's range
    rate: float = np.inf  # the actuators' top speed, as a multiple of their largest logged move


# A log cannot show that an actuator is any faster than it was ever asked to be.
AS_SLOW_AS_LOGGED = Case(rate=1.0)


def cases(margin: float, dead_time: float) -> dict[str, Case]:
    if not margin:
        return {}
    late = int(np.ceil(margin * max(round(DEAD_TIME * dead_time), 1)))
    return {
        "more dead time": Case(late=late),
        "higher gain": Case(gain=1 + margin * GAIN),
        "lower gain": Case(gain=1 / (1 + margin * GAIN)),
        "backlash": Case(backlash=margin * BACKLASH),
    }


def training_cases(margin: float, dead_time: float) -> list[Case]:
    """A model is seldom wrong in one way only, so the two that unsettle also come together."""
    named = cases(margin, dead_time)
    if not named:
        return []
    both = named["higher gain"]._replace(late=named["more dead time"].late)
    return [*named.values(), AS_SLOW_AS_LOGGED, both]
