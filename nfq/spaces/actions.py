"""The action head owns what an action is: its form, the best one, and how to explore.

Its two forms have the same methods. Rows hold actions in the head's own terms, and `decode` gives
the user's.
"""

from nfq.base.archive import Json
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated

Head = Enumerated | Continuous


def read_head(saved: Json) -> Head:
    return Continuous.read_from(saved) if "actuators" in saved else Enumerated.read_from(saved)
