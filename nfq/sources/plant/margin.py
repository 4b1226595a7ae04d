"""The ways in which `plant.margin` allows a model to be wrong."""

from typing import NamedTuple

import numpy as np

DEAD_TIME, GAIN, BACKLASH = 0.2, 0.3, 0.02  # for a margin of 1


class Case(NamedTuple):
    """How a plant differs from its model. Each field may also be an array, for many runs."""

    late: int = 0  # rows of further dead time
    gain: float = 1.0
    backlash: float = 0.0  # as a share of each actuator's range
    rival: int = 0  # 0 for the model itself, or the number of one of its `rivals`


# In the order of `rivals.find_rivals`.
RIVALS = {
    "the most friction that the log allows": Case(rival=1),
    "the slowest actuator that the log allows": Case(rival=2),
    "a response of free shape": Case(rival=3),
}


def cases(margin: float, dead_time: float) -> dict[str, Case]:
    if not margin:
        return {}
    late = int(np.ceil(margin * max(round(DEAD_TIME * dead_time), 1)))
    return {
        "more dead time": Case(late=late),
        "higher gain": Case(gain=1 + margin * GAIN),
        "lower gain": Case(gain=1 / (1 + margin * GAIN)),
        "backlash": Case(backlash=margin * BACKLASH),
        **RIVALS,
    }


def training_cases(margin: float, dead_time: float) -> list[Case]:
    """A model is seldom wrong in one way only, so the two that unsettle also come together."""
    named = cases(margin, dead_time)
    if not named:
        return []
    both = named["higher gain"]._replace(late=named["more dead time"].late)
    return [*named.values(), both]
