"""The counted model, its posterior and its verdict, against dynamic programming."""

import numpy as np
import pytest
from machine_task import CHANCES, GAMMA, REWARDS, STATES, exact_q, random_log
from numpy.testing import assert_allclose

from nfq.data import read_log
from nfq.sources.log import counted, posterior
from nfq.sources.log.counted_gain import counted_gain
from nfq.sources.log.helper_fits import helper_config
from nfq.sources.log.levels import nearest_levels
from nfq.sources.log.logged import Logged, log_spaces
from nfq.sources.log.opinion import Opinion


def logged(columns, gamma=GAMMA):
    log = read_log(columns)
    return Logged.of(log, log_spaces(log, 0), gamma)


def count(columns, gamma=GAMMA):
    return counted.count(helper_config(1, "auto"), logged(columns, gamma), gamma)


def bandit(states, action, reward, **others):
    return {"x": states, "action": action, "reward": reward, "terminated": 1 + 0 * action, **others}


def best_actions(model):
    """By the state's one reading, with no help from an ensemble."""
    opinion = posterior.improve(model, np.zeros(model.tries.shape), model.logger)
    return opinion.best[np.argsort(model.states[:, 0])]


def test_values_and_occupancy_worked_by_hand():
    # State 0 pays 1 and leads to state 1, which pays 4 and ends half of the time.
    x, following = [0, 1, 1] * 10, [1, 1, 1] * 10
    log = {"x": x, "next_x": following, "action": [0] * 30, "reward": [1, 4, 4] * 10}
    model = count(log | {"terminated": [0, 0, 1] * 10}, gamma=0.8)
    order = np.argsort(model.states[:, 0])
    assert_allclose(model.values(model.logger)[order], [1 + 0.8 * 4 / 0.6, 4 / 0.6], rtol=1e-4)
    assert_allclose(model.occupancy(model.logger)[order], [1, 0.8 / 0.6], rtol=1e-4)


def test_the_optimum_is_found_from_a_logger_that_nearly_always_does_one_thing():
    model = count(random_log(shares=(0.04, 0.06, 0.9)))
    assert best_actions(model).tolist() == exact_q().argmax(1).tolist()


def test_luck_is_no_reason_to_leave_the_logger():
    """Its action is the best by 0.3. Each other one has about 3 tries, with noise of 1."""
    rng, states = np.random.default_rng(0), np.arange(4000) % 40
    action = np.where(rng.random(4000) < 0.1, rng.integers(1, 4, 4000), 0)
    model = count(bandit(states, action, 0.3 * (action == 0) + rng.normal(size=4000)))
    assert best_actions(model).tolist() == [0] * 40


def test_one_try_is_enough_where_nothing_is_left_to_chance():
    states, action = np.arange(400) % 4, np.zeros(400, int)
    action[:3] = 1
    model = count(bandit(states, action, action * np.array([1, -1, 1, 1])[states]))
    assert best_actions(model).tolist() == [1, 0, 1, 0]  # the last state never tried it


def test_the_gains_interval_holds_the_truth():
    choices, shares = exact_q().argmax(1), np.array([0.4, 0.2, 0.4])
    moves = np.tensordot(shares, CHANCES, 1)
    logger = np.linalg.solve(np.eye(STATES) - GAMMA * moves, shares @ REWARDS)[0]
    true, held = exact_q()[0].max() - logger, 0
    for seed in range(40):
        log = random_log(40, seed=seed)
        gain = counted_gain(count(log), choices[log["wear"]]).gain
        assert gain.verdict == "better"
        held += gain.low < true < gain.high
    assert held >= 36


def test_the_luckiest_action_of_each_state_is_not_called_better():
    rng, states = np.random.default_rng(0), np.arange(20_000) % 200
    action, reward = rng.integers(4, size=20_000), rng.normal(size=20_000)
    cell = 4 * states + action
    luckiest = (np.bincount(cell, reward) / np.bincount(cell)).reshape(200, 4).argmax(1)
    found = counted_gain(count(bandit(states, action, reward)), luckiest[states])
    assert found.gain.value > 0.15
    assert found.gain.verdict == "unknown"


def test_an_action_that_was_never_tried_is_not_covered():
    states = np.arange(400) % 4
    action = (np.arange(400) % 8 < 3).astype(int)  # never in the last state
    found = counted_gain(count(bandit(states, action, action)), np.ones(400, int))
    assert found.coverage == pytest.approx(0.75)


def test_states_that_do_not_recur_are_not_counted():
    position = np.cumsum(np.random.default_rng(0).normal(size=500))
    assert count({"x": position, "action": np.arange(500) % 2, "reward": 0 * position}) is None


@pytest.mark.learns
@pytest.mark.parametrize("matters", [False, True])
def test_an_input_that_nothing_predicts_is_left_out_only_if_it_decides_nothing(matters):
    rng = np.random.default_rng(0)
    states, action = rng.integers(3, size=3000), rng.integers(2, size=3000)
    first, second = rng.normal(size=(2, 3000))
    reward = action * (np.sign(first * second) if matters else states) + rng.normal(size=3000)
    following = {f"next_{name}": rng.normal(size=3000) for name in ("first", "second")}
    log = bandit(states, action, reward, first=first, second=second, next_x=states, **following)
    assert (count(log) is None) == matters


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e6)])
def test_states_are_told_apart_in_any_units(scale, offset):
    steps = np.arange(400)
    assert len(count(bandit(offset + scale * (steps % 5), steps % 2, steps % 3)).states) == 5


def test_a_loop_that_paid_by_luck_does_not_replace_a_sure_goal():
    """Action 0 ends with 1. Action 1 stays for nothing, but its three noisy tries came out well."""
    rng, action = np.random.default_rng(0), np.arange(300) < 3
    reward = np.append([0.55, -0.25, 0.15], 1 + rng.normal(0, 0.3, 297))
    log = bandit(0 * action, 1 * action, reward, next_x=0 * action)
    assert best_actions(count(log | {"terminated": 1 - action}, gamma=0.99)).tolist() == [0]


def test_the_loggers_habits_are_kept_where_every_improvement_is_worse(monkeypatch):
    model = count(random_log(shares=(0.04, 0.06, 0.9)))
    worst = np.eye(3)[exact_q().argmin(1)][model.states[:, 0].astype(int)]
    misled = Opinion(worst, 0 * worst, worst > 0, caution=0)
    monkeypatch.setattr(posterior, "_iterate", lambda *_: misled)
    assert best_actions(model).tolist() == [2] * STATES


@pytest.mark.learns
def test_noise_on_readings_with_levels_is_taken_off():
    rng, log = np.random.default_rng(0), random_log()
    exact = count(log)
    blurred = {
        name: log[name] + rng.normal(0, 0.1, len(log[name])) for name in ("wear", "next_wear")
    }
    model = count(log | blurred)
    order, exact_order = np.argsort(model.states[:, 0]), np.argsort(exact.states[:, 0])
    assert_allclose(model.states[order, 0], np.arange(STATES), atol=0.05)
    assert model.tries[order].tolist() == exact.tries[exact_order].tolist()


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1, 1e5)])
def test_uneven_and_rare_levels_are_found_in_any_units(scale, offset):
    rng = np.random.default_rng(0)
    true = np.repeat([0, 1, 2, 7, 8], [50_000, 50_000, 2, 1, 300])
    found = nearest_levels(offset + scale * (true + rng.normal(0, 0.1, len(true))))
    assert np.rint((found - offset) / scale).tolist() == true.tolist()
    assert len(np.unique(found)) == 5


def test_a_state_that_moves_within_far_apart_ranges_is_not_taken_for_levels():
    steps = np.arange(2000)
    position = 100 * (steps // 500) + np.sin(steps / 7)
    assert count({"x": position, "action": steps % 2, "reward": 0 * position}) is None


def test_levels_that_run_together_are_not_counted():
    rng, steps = np.random.default_rng(0), np.arange(2000)
    reading = steps // 20 % 10 + rng.normal(0, 0.4, 2000)
    assert count({"x": reading, "action": steps % 2, "reward": 0 * reading}) is None


def chain(noise, rows=20_000):
    """Ten states in a ring, with nothing left to chance but their readings."""
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=rows)
    place = np.cumsum(np.append(0, 2 * action[:-1] - 1)) % 10
    return {"x": place + rng.normal(0, noise, rows), "action": action, "reward": place / 7}


@pytest.mark.learns
@pytest.mark.parametrize("decimals", [3, 9])
def test_a_sure_task_is_counted_through_noise_that_is_rounded_or_not(decimals):
    log = chain(0.1)
    assert len(count(log | {"x": log["x"].round(decimals)}).states) == 10


@pytest.mark.learns
def test_the_long_tail_of_a_noise_makes_no_states():
    noises = np.random.default_rng(1).lognormal(size=(3, 20_000))
    assert len(count(chain(0) | dict(zip("abc", noises, strict=True))).states) == 10


@pytest.mark.learns
def test_a_small_part_of_a_reading_that_decides_the_reward_is_not_taken_for_noise():
    rng, regime = np.random.default_rng(0), np.arange(5000) // 50 % 2
    price, action = rng.normal(size=5000), rng.integers(2, size=5000)
    assert count({"x": 1e4 * regime + price, "action": action, "reward": action * price}) is None
