"""The action head owns what an action is: its form, its masks, and how to explore.

Its three forms have the same methods. Rows hold actions in the head's own terms, and `decode` gives
the user's.
"""

from nfq.base.archive import Json
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.factored import Factored

Head = Enumerated | Continuous | Factored


def read_head(saved: Json) -> Head:
    if "action_parts" in saved:
        return Factored.read_from(saved)
    return Continuous.read_from(saved) if "actuators" in saved else Enumerated.read_from(saved)
