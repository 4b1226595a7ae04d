"""Lays a plant's model out for its compiled step."""

import numpy as np

from nfq.envs.dynamics import Dynamics
from nfq.policy.plant.window_controller import WindowController
from nfq.sources.plant.format_2 import step
from nfq.sources.plant.format_2.model import Ensemble


class ModelDynamics(Dynamics):
    advance = staticmethod(step.advance)  # type: ignore[assignment]

    def __init__(
        self,
        ensemble: Ensemble,
        residuals: np.ndarray,
        controller: WindowController,
        ramps: np.ndarray,
        wariness: float,
    ) -> None:
        recording, terms = ensemble.recording, ensemble.terms
        objective, actuators = recording.objective, controller.actuators
        self.lags = max(terms.lags, controller.lags, 1)
        window = (self.lags + 1) * controller.row_size
        sizes = {
            step.FEATURES: len(controller.feature_names()),
            step.SEEN: window,
            step.FELT: window,
            step.LOAD: actuators.width,
            step.GAIN: actuators.width,
            step.MEMBER: 1,
            step.STEP: 1,
            step.DOUBT: 1,
            step.CLIPPED: terms.linear - 1,
            step.TERMS: len(ensemble.weights),
            step.CHANGES: ensemble.weights[0].size,
        }
        self.size = sum(sizes.values())

        cubes = [terms.cubed, np.full_like(terms.cubed, -1)]
        spans = terms.spans if terms.is_nonlinear else terms.spans[:0]
        tracked = [
            (x.column, objective.measured.index(x.column), -1 if x.other is None else x.other)
            for x in objective.tracked
        ]
        self.parameters = step.Model(
            ends=np.cumsum([0, *sizes.values()]),
            rows=_doubles(recording.rows),
            after=_doubles(recording.after),
            residuals=_doubles(residuals),
            ramps=_doubles(ramps),
            measured=_places(objective.measured),
            given=_places(objective.given),
            setpoints=_places(objective.setpoints),
            inputs=_places(terms.inputs),
            mean=_doubles(terms.mean),
            spread=_doubles(terms.spread),
            least=_doubles(terms.low),
            most=_doubles(terms.high),
            factors=_places(np.hstack([[terms.first, terms.second], cubes])),
            spans=_doubles(spans),
            weights=_doubles(_span_by_span(ensemble)),
            sane=_doubles(recording.sane),
            tracked=_places(np.transpose(tracked)),
            targets=_doubles([[x.number for x in objective.tracked], objective.weights]),
            limits=_doubles(objective.limits.astype(np.float32)),
            penalty=float(objective.penalty),
            wariness=wariness,
            low=_doubles(actuators.low),
            high=_doubles(actuators.high),
            max_move=_doubles(controller.max_move),
            wear=_doubles(objective.wear),
            matrix=_doubles(controller.matrix),
            offset=_doubles(controller.offset),
        )

    def part(self, states: np.ndarray, part: int) -> np.ndarray:
        """A view of one part of each state."""
        return states[:, self.parameters.ends[part] : self.parameters.ends[part + 1]]


def _span_by_span(ensemble: Ensemble) -> np.ndarray:
    """The weights, with each span's cubes beside its products."""
    terms, weights = ensemble.terms, ensemble.weights.reshape(len(ensemble.weights), -1)
    if not terms.is_nonlinear:
        return weights
    spans, width = len(terms.spans), weights.shape[1]
    linear, *others = np.split(weights, np.cumsum([terms.linear, spans * len(terms.first)]))
    beside = np.hstack([part.reshape(spans, -1, width) for part in others])
    return np.vstack([linear, beside.reshape(-1, width)])


def _doubles(values: object) -> np.ndarray:
    return np.ascontiguousarray(values, float)


def _places(values: object) -> np.ndarray:
    return np.ascontiguousarray(values, np.int64)
