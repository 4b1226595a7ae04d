"""What the loop asks of whatever it learns from. `nfq/sources` has the forms.

A method with a body here has nothing to do unless a form says otherwise.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from nfq.base.archive import Arrays, Json
from nfq.config import Config
from nfq.engines.fitter import Fitter
from nfq.networks.network import Params
from nfq.policy.policy import Policy
from nfq.replay.rows import Rows
from nfq.spaces.observations import Spaces
from nfq.training.progress import Progress
from nfq.training.records import Metrics, Returns, Score


class Experience(NamedTuple):
    rows: Rows[np.ndarray]  # [seeds, steps]
    follows: np.ndarray  # [seeds, steps], whether the next row may be joined to this one
    metrics: Metrics


class Evaluator(Protocol):
    """Judges the policies of a `Progress`, and notes the results there."""

    warnings: list[str]  # for the user

    def check(self, positions: np.ndarray) -> Metrics:
        """Score the last policies."""

    def check_within_budget(self, positions: np.ndarray) -> Metrics:
        """It takes the place of `check` if eval.every is None, and may leave some for later."""
        return self.check(positions) if len(positions) else {}

    def play_on(self, steps: int) -> None:
        """Go on with the checks that were left for later, while a fit runs."""
        return

    def finish(self) -> None:
        """Measure what the run ends with."""
        return

    def returns(self, position: int) -> Returns: ...

    def status(self) -> list[str]:
        """A few phrases for a progress bar."""


class Source(Protocol):
    config: Config  # resolved for it
    spaces: Spaces
    mask_width: int  # of the rows
    kept_rows: int  # those that it puts into the buffer first, which stay there
    start: Policy | None  # that of init_from
    threshold: float  # the return that solves it
    fingerprint: int | None = None  # of its data, which must be the same at a resume
    notes: list[str]  # for the user
    doubts: list[str]  # why nothing that is learned from it can be trusted

    @property
    def description(self) -> str: ...

    def open(self, fitter: Fitter, progress: Progress) -> Evaluator:
        """Add the first rows, and start any environments."""

    def close(self) -> None:
        return

    def collect(self, positions: np.ndarray) -> Experience | None:
        """Act with each seed's last policy. None for a fixed batch."""
        return None

    def review(self, positions: np.ndarray, experience: Experience) -> None:
        """Its rows are in the buffer now."""
        return

    def policy(self, params: Params) -> Policy: ...

    def gamma(self, position: int) -> float:
        """The discount that a seed learns with now."""
        return self.config.fit.gamma

    def verdicts(self, say: Callable[[str], None]) -> Mapping[int, Score]:
        """On the best policies, by their seeds' values, where that is part of a run."""
        return {}

    def save(self) -> tuple[Json, Arrays]:
        """A copy of its part of a checkpoint."""
        return {}, {}

    def restore(self, saved: Mapping[str, np.ndarray]) -> int:
        """Returns how many running episodes were lost."""
        return 0
