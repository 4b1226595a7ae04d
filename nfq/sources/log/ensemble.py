"""Q-networks fitted to resamples of a log's episodes. Where they agree, the log is sure.

They start by valuing the logger's usual actions, and take up others as they become sure of them.
Free from the start, they would all build on actions that the log never tried.
"""

from dataclasses import dataclass

import numpy as np

from nfq.base import seeding
from nfq.config import Config
from nfq.counts.grid import Grid
from nfq.methods.q_learning import gap_scale
from nfq.networks.network import Network, Params, forward_one
from nfq.policy.guard import Guard
from nfq.replay.rows import Rows
from nfq.sources.log.behaviour import LEAST_CHANCE
from nfq.sources.log.helper_fits import make_fitter
from nfq.sources.log.logged import Logged, distinct
from nfq.sources.log.opinion import Opinion, of_each, usual_actions
from nfq.sources.log.resampling import Resampled

CAUTION = 2.5  # much more than for counts, since the members share some of their errors
ROUNDS, ITERATIONS = 6, 3  # the actions that may be taken are worked out anew after each round
FLUKES = 2
MOST_ROWS = 40_000  # of the log, that take part
DRAWS_PER_ROW = 3  # so that weighting leaves few of them out


@dataclass
class Ensemble:
    network: Network
    params: Params  # of all the members
    advantage: float
    behaviour: Guard
    least_chances: np.ndarray  # [actions], below which each counts as untried

    def chances(self, states: np.ndarray) -> np.ndarray:
        """[N, actions], the logger's."""
        return forward_one(self.behaviour.network, self.behaviour.params, states)

    def opinion(self, states: np.ndarray, mask: np.ndarray) -> Opinion:
        """`mask` is [N, actions]."""
        members = (self.params.take(np.array([at])) for at in range(len(self.params.weights)))
        q = np.stack(
            [gap_scale(x, self.advantage) * forward_one(self.network, x, states) for x in members]
        )
        chances = self.chances(states)
        is_usual = usual_actions(np.where(mask, chances, -np.inf))
        best_usual = np.where(is_usual, q.mean(0), -np.inf).argmax(1)
        gains = np.stack([values - of_each(values, best_usual) for values in q])
        gain = np.where(mask, gains.mean(0), -np.inf)
        # All the members may carry an action's worth alike to where it was never tried.
        error = np.where(chances >= self.least_chances, gains.std(0, ddof=1), np.inf)
        return Opinion(gain, error, is_usual, CAUTION)


def fit_ensemble(config: Config, data: Logged, behaviour: Guard) -> tuple[Ensemble, np.ndarray]:
    """`config` has a seed for each member. It comes with a weighted sample of row numbers."""
    rng = seeding.generator(0, seeding.Purpose.LOG, seeding.LogStream.ENSEMBLE)
    logged = data.rows.at(0)
    chances = forward_one(behaviour.network, behaviour.params, logged.obs)
    chance = of_each(chances, logged.action)[:, 0]
    least_chances = _least_chances(chance, logged.action, data.spaces.head.width)
    weights = _rarity(logged, chance)
    pool = np.arange(len(weights))
    if len(pool) > MOST_ROWS:
        pool, repeats = np.unique(_draw(rng, weights, MOST_ROWS), return_counts=True)
        weights = repeats.astype(float)
    counts = Resampled.of(data, rng, config.num_seeds).counts[:, pool]
    # The floor is for a member whose episodes have no row in the pool.
    drawn = np.stack([_draw(rng, weights * x + 1e-9, DRAWS_PER_ROW * len(pool)) for x in counts])

    rows = data.with_masks().at(0, pool)
    states, masks = np.vstack([rows.obs, rows.next_obs]), np.vstack([rows.mask, rows.next_mask])
    firsts, places = distinct(np.hstack([states, masks]))
    states, masks = states[firsts], masks[firsts]
    before, after = (x[drawn] for x in np.split(places, 2))

    fitter = make_fitter(config, data.spaces, rows.at(drawn), data.rows)
    members = fitter.network, fitter.averaged, fitter.method.advantage
    ensemble = Ensemble(*members, behaviour, least_chances)
    allowed = usual_actions(np.where(masks, ensemble.chances(states), -np.inf))
    for stage in range(ROUNDS):
        if stage:
            allowed = ensemble.opinion(states, masks).candidates
        fitter.buffer.rows.mask[:] = allowed[before]
        fitter.buffer.rows.next_mask[:] = allowed[after]
        for iteration in range(stage * ITERATIONS, (stage + 1) * ITERATIONS):
            fitter.fit(np.arange(config.num_seeds), iteration)
    return ensemble, pool[_draw(rng, weights, DRAWS_PER_ROW * len(pool))]


def _least_chances(chance: np.ndarray, action: np.ndarray, actions: int) -> np.ndarray:
    """The lowest fitted chance at which each action was taken, but for a few flukes."""
    lowest = (np.sort(chance[action == at])[FLUKES:] for at in range(actions))
    return np.maximum([found.min(initial=np.inf) for found in lowest], LEAST_CHANCE)


def _rarity(rows: Rows[np.ndarray], chance: np.ndarray) -> np.ndarray:
    """Each row's weight. Unweighted, a network spends itself on what the logger does all the time.

    It depends only on the state and the action, so it biases no value.
    """
    grid = Grid.fit(lambda at: (rows.obs[at], rows.next_obs[at]), rows.action)
    _, cell, visits = np.unique(grid.cells(rows.obs), return_inverse=True, return_counts=True)
    examples = visits[cell] * np.maximum(chance, LEAST_CHANCE)
    return 1 / np.sqrt(np.maximum(examples, 1))


def _draw(rng: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """Systematic sampling: each row is drawn its expected number of times, to within one."""
    totals = np.cumsum(weights)
    marks = (np.arange(count) + rng.random()) / count
    return np.searchsorted(totals / totals[-1], marks)
