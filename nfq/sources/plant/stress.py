"""A controller in each case of `plant.margin`, over the whole log."""

import functools

import numpy as np

from nfq.sources.plant import margin
from nfq.sources.plant.replay import replay
from nfq.sources.plant.simulator import Control, Simulator
from nfq.sources.plant.study import Study

FEW_MEMBERS = 8
CLEARLY_WORSE = -0.05  # the gain in a case


class Stress:
    def __init__(self, study: Study, simulator: Simulator) -> None:
        self.study, self.simulator = study, simulator
        self.cases = margin.cases(study.margin, study.dead_time, study.model.bend)

    def gains(self, control: Control, quantile: float) -> dict[str, float]:
        """That quantile of each case's members. A gain is a share of the cost of the logged
        controller, which suffers the case too."""
        if not self.cases:
            return {}
        logged = self._loggers_costs
        gains = (logged - self._costs(control)) / np.where(logged, np.abs(logged), 1)
        gains = np.quantile(np.nan_to_num(gains, nan=-1e30), quantile, 1)
        return dict(zip(self.cases, gains.tolist(), strict=True))

    @functools.cached_property
    def _loggers_costs(self) -> np.ndarray:
        return self._costs(self.study.logger.control())

    def _costs(self, control: Control) -> np.ndarray:
        """[cases, members]."""
        variants = [(member, case) for case in self.cases.values() for member in range(FEW_MEMBERS)]
        costs = replay(self.study, self.simulator, control, variants)
        return costs.sum(1).reshape(len(self.cases), -1)
