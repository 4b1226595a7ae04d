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


SLOWEST = Case(rival=2)
# In the order of `rivals.find_rivals`.
RIVALS = {
    "the most friction that the log allows": Case(rival=1),
    "the slowest actuator that the log allows": SLOWEST,
    "a response of free shape": Case(rival=3),
}


def cases(margin: float, dead_time: float, bend: float = 1.0) -> dict[str, Case]:
    """`bend` is the most by which the slope of one of the model's curves varies, as a factor."""
    if not margin:
        return {}
    late = int(np.ceil(margin * max(round(DEAD_TIME * dead_time), 1)))
    higher = 1 + margin * GAIN
    # A fitted curve is flatter than the real one, and may lie on the wrong side of the plant.
    curved = min(np.sqrt(bend), higher)
    return {
        "more dead time": Case(late=late),
        "higher gain": Case(gain=higher),
        "lower gain": Case(gain=1 / higher),
        "backlash": Case(backlash=margin * BACKLASH),
        **RIVALS,
        # Friction hides how strongly the plant answers a brisk move, so its model is the roughest.
        "that friction, more dead time and higher gain": Case(late, higher * curved, rival=1),
    }


def unsettling(margin: float, dead_time: float) -> Case:
    """A model is seldom wrong in one way only, so the two that unsettle also come together."""
    named = cases(margin, dead_time)
    return named["higher gain"]._replace(late=named["more dead time"].late)


def training_cases(margin: float, dead_time: float, bend: float) -> list[Case]:
    if not margin:
        return []
    return [*cases(margin, dead_time, bend).values(), unsettling(margin, dead_time)]
