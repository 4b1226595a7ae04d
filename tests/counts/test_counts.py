"""The grid, the counted model and what is worked out from it, against known answers."""

import numpy as np
import pytest

from nfq.counts import signs
from nfq.counts.discount import shortest_gamma
from nfq.counts.graph import Graph
from nfq.counts.grid import Grid
from nfq.counts.noise import steady_rewards, with_alike_prizes


def walk(rng, steps=2000):
    """Round a ring of 12 places."""
    action = rng.integers(2, size=steps)
    return np.r_[0, np.cumsum(2 * action - 1)] % 12, action


@pytest.mark.parametrize("seed", range(5))
def test_the_grid_leaves_out_noise_and_keeps_what_can_be_foreseen(seed):
    rng = np.random.default_rng(seed)
    place, action = walk(rng)
    count = len(place)
    # Its names say nothing about which places are neighbours.
    shuffled = np.array([5, 0, 9, 3, 11, 2, 8, 1, 7, 10, 4, 6])[place]
    noise = rng.normal(size=count), rng.integers(2, size=count)
    states = np.c_[1e4 + place / 8, shuffled, place == 7, *noise].astype(np.float32)
    grid = Grid.fit(lambda at: (states[at], states[at + 1]), action)
    assert (grid.gain > 0).tolist() == [True, True, True, False, False]
    assert (grid.is_exact, grid.is_lossless) == (True, False)
    assert (
        len(set(zip(place, grid.cells(states), strict=True))) == len(set(grid.cells(states))) == 12
    )


def test_a_reading_that_has_been_constant_makes_a_new_cell_when_it_changes():
    grid = Grid.fit(lambda at: np.zeros((2, len(at), 2)), np.zeros(50, int))
    assert len(set(grid.cells(np.array([[0, 0], [0, 1], [1, 0]])))) == 3


def graph_of(steps):
    """Each is a cell, an action, the next cell or None, and a reward."""
    cell, action, after, reward = zip(*steps, strict=True)
    ended, next_cell = np.array([x is None for x in after]), np.array([x or 0 for x in after])
    return Graph(np.array(cell), np.array(action), next_cell, ended, 2), np.array(reward, float)


def test_a_graph_worked_by_hand():
    graph, _ = graph_of([(7, 0, 9, 0), (9, 1, None, 0), (7, 0, 7, 0), (7, 0, 9, 0), (9, 1, 7, 0)])
    assert graph.tries.tolist() == [[3, 0], [0, 2]]
    assert graph.onward(np.array([6, 30])).tolist() == [[22, 0], [0, 3]]
    assert graph.starts.tolist() == [0]


@pytest.mark.parametrize("prize", [0, 1])
def test_noise_leaves_rewards_but_a_real_one_stays(prize):
    rng = np.random.default_rng(0)
    cells = np.arange(200).repeat(30)
    noisy = prize * (cells == 5) + rng.normal(0, 0.3, len(cells))
    steady = steady_rewards(*graph_of([(x, 0, x, r) for x, r in zip(cells, noisy, strict=True)]))
    assert steady[5] == pytest.approx(prize, abs=0.15)
    assert np.delete(steady, 5).std() < 0.055 / 4  # that of the plain means is 0.055


def test_rewards_with_no_noise_are_unchanged():
    graph, reward = graph_of([(0, 0, 1, 0.25), (1, 0, 0, -3), (0, 0, 0, 7)] * 3)
    assert steady_rewards(graph, reward)[graph.edge_of_step].tolist() == reward.tolist()


@pytest.mark.parametrize(("decoy", "least", "most"), [(0, 0.94, 0.965), (0.5, 0.982, 0.987)])
def test_the_horizon_spans_the_way_to_the_prize_and_outlasts_a_decoy(decoy, least, most):
    """The prize of 1 comes with the 20th step, and beats 0.5 at once from a horizon of 28."""
    way = [(x, 0, x + 1, 0) for x in range(19)] + [(19, 0, None, 1)]
    graph, reward = graph_of([(0, 1, None, decoy), *way] * 2)
    assert least < shortest_gamma(graph, steady_rewards(graph, reward), 0.993) < most


def test_prizes_are_alike_only_within_their_own_spread():
    for steps, expected in ([0.4, 0.6, 0.6, 0.8], [0.6, 0.6]), ([0.5, 0.5, 0.7, 0.7], [0.5, 0.7]):
        graph, reward = graph_of([(at // 2, 0, None, x) for at, x in enumerate(steps)])
        by_edge = with_alike_prizes(graph, reward, steady_rewards(graph, reward))
        assert by_edge == pytest.approx(expected)


def test_the_discount_stays_where_going_on_pays_best():
    graph, reward = graph_of([(0, 0, 0, 0.1), (0, 1, None, 1)] * 2)
    assert shortest_gamma(graph, steady_rewards(graph, reward), 0.993) == 0.993


def test_a_cost_of_effort_shows_no_way():
    rng = np.random.default_rng(0)
    action = rng.uniform(-1, 1, (200, 2))
    effort = -np.square(action).sum(1)
    assert not signs.is_shaped(action, effort)
    assert signs.is_shaped(action, effort + 0.1 * rng.random(200))
