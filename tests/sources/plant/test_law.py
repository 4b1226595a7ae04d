"""The linear law's largest move, and its calming."""

import numpy as np
import pytest
from tanks import TANK, operate, recorded

from nfq.sources.plant import law
from nfq.sources.plant.stress import Stress
from nfq.sources.plant.study import Study


def laws_for(**plant):
    log = operate(rows=2000, **plant)
    return law.Laws(Study(recorded(log, *TANK, "plant.limits={u:[-10,10]}", "plant.max_move=8")))


def largest_moves(laws):
    """With no boldness, and with all."""
    knobs = np.zeros((2, laws.design.knobs + 1))
    knobs[:, -1] = -8, 8
    return [laws.regulator(row).max_move[0] for row in knobs]


@pytest.fixture(scope="module")
def laws():
    return laws_for()


def test_the_largest_move_lies_between_the_slowest_actuators_and_the_users(laws):
    least, most = largest_moves(laws)
    assert least <= laws.study.recording.largest_moves[0] < most == 8


def test_a_valve_with_a_rate_limit_is_never_outrun():
    assert largest_moves(laws_for(rate=0.4)) == pytest.approx([0.4, 0.4], rel=0.15)


@pytest.mark.parametrize(
    ("worst_gains", "taken"), [([0.1], 0), ([-3, -0.2, -0.04], 2), ([-3, -0.1, -0.2, -1, -2], 1)]
)
def test_a_law_is_calmed_until_it_holds_or_else_comes_closest(
    laws, monkeypatch, worst_gains, taken
):
    answers, first_moves = iter(worst_gains), []

    def gains(self, control, quantile):
        control(np.array([[0.0, 0, 0]]), None)
        first_moves.append(control(np.array([[0.0, 1, 0]]), None).item())  # the setpoint steps
        return {"a mild case": 0.5, "a hard case": next(answers)}

    monkeypatch.setattr(Stress, "gains", gains)
    knobs = law._calmed(laws, np.zeros(laws.design.knobs + 1))
    assert knobs[0] == taken * law.CALMER_MOVES
    assert len(first_moves) == len(worst_gains)
    assert (np.diff([*first_moves, 0]) < 0).all()
