"""The model in which older runs resume. tests/release holds it to what those runs learned."""

import numpy as np
import pytest
from tanks import TANK, recorded

from nfq.sources.plant.format_2 import identification


def test_the_held_out_runs_are_made_by_a_model_that_has_not_seen_them():
    # The plant is y' = 0.5 y + u, but in every block that is held out the actuator is reversed.
    u, y = np.random.default_rng(0).normal(size=4001), [0.0]
    for step in range(4000):
        y.append(0.5 * y[-1] + (-u[step] if step // 100 % 5 == 2 else u[step]))
    recording = recorded({"y": y, "sp": 0 * u, "u": u}, *TANK)
    runs = identification._HeldOutRuns(recording)
    predicted = runs.run(next(iter(identification._linear_candidates(recording))))[:, 0, 0]
    first_steps = 0.5 * recording.rows[runs.starts, 0] + recording.rows[runs.starts, 2]
    assert np.polyfit(first_steps, predicted, 1)[0] == pytest.approx(1, abs=0.03)
