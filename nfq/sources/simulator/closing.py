"""The figures that a run ends with, and whether they beat policies that have learned nothing."""

import numpy as np

from nfq.base.seeding import Purpose
from nfq.rollout.evaluate import Episodes
from nfq.sources.simulator import constants, shortfalls
from nfq.sources.simulator.arena import Arena
from nfq.sources.simulator.budget import EvalBudget
from nfq.sources.simulator.constants import Constants
from nfq.sources.simulator.environments import Players
from nfq.training.progress import FinalReturns


class Closing:
    def __init__(self, arena: Arena, budget: EvalBudget) -> None:
        self.config, self.envs, self.progress = arena.config, arena.envs, arena.progress
        self.play, self.budget = arena.play, budget
        self.steps = budget.closing_steps()  # [P], in one share
        self.everyone = np.arange(self.config.num_seeds)

    def measure(
        self, players: Players, positions: np.ndarray, purpose: Purpose, shares: int = 1
    ) -> Episodes:
        plan = self.budget.closing_plan(positions, shares * self.steps[positions])
        return self.play(players, positions, purpose, plan)

    def measure_policies(self) -> FinalReturns:
        """A last policy that beats the best one takes its place."""
        progress, count = self.progress, len(self.everyone)
        # The last policy has seen the most data, and the best may owe its place to a lucky check.
        differing = np.flatnonzero((progress.best.weights != progress.last.weights).any(1))
        is_last_worse, last_return = np.zeros(count, bool), np.zeros(count)
        if len(differing):
            last = self.measure(progress.last, differing, Purpose.FINAL_EPISODE)
            best = self.measure(progress.best, differing, Purpose.FINAL_EPISODE)
            last_return[differing] = last.mean(last.returns)
            is_last_worse[differing] = last_return[differing] < best.mean(best.returns)
            progress.best.put(differing[~is_last_worse[differing]], progress.last)
        best = self.measure(progress.best, self.everyone, Purpose.REPORT_EPISODE, shares=2)
        return FinalReturns(
            best=best.mean(best.returns),
            last=np.where(is_last_worse, last_return, best.mean(best.returns)),
            random=np.full(count, np.nan),
            constant=np.full(count, np.nan),
            best_error=best.standard_error(best.returns),
            success_rate=best.success_rate,
            capped=best.mean(best.capped),
        )

    def compare(self, final: FinalReturns) -> list[str]:
        """Fills in the rivals' returns for the seeds that have not solved. Returns warnings."""
        config, unsolved = self.config, np.flatnonzero(~self.progress.solved)
        if not len(unsolved):
            return []
        rivals: dict[str, tuple[Players, np.ndarray]] = {}
        # A rig is given no constant action, nor random play unless its training began with it.
        began_at_random = config.collect.steps > 0 and config.collect.epsilon_steps > 0
        if began_at_random or not config.env.single:
            rivals["random play"] = None, final.random
        if not config.env.single:
            rivals["a constant action"] = self._best_constants(unsolved), final.constant

        is_told = self.envs.fitter.scaler.has_found_nothing(unsolved) & (config.collect.steps > 0)
        warnings = [shortfalls.no_reward(config, is_told.sum())] if is_told.any() else []
        for name, (players, returns) in rivals.items():
            played = self.measure(players, unsolved, Purpose.REPORT_EPISODE)
            returns[unsolved] = played.mean(played.returns)
            error = np.hypot(final.best_error[unsolved], played.standard_error(played.returns))
            is_poor = (final.best - returns)[unsolved] <= 2 * error
            if len(poor := unsolved[is_poor & ~is_told]):
                warnings.append(shortfalls.no_better(config, name, final.best[poor], returns[poor]))
            is_told |= is_poor
        return warnings

    def _best_constants(self, positions: np.ndarray) -> Constants:
        """They are tried in turn, for as long as one share of the steps lasts."""
        fitter = self.envs.fitter
        candidates = constants.candidates(fitter.spaces.head, fitter.buffer)
        best = Constants(candidates[0].actions.copy())
        highest, left = np.full(len(self.everyone), -np.inf), self.steps.copy()
        for candidate in candidates:
            plan = self.budget.trial_plan(self.steps[positions] // len(candidates))
            played = self.play(candidate, positions, Purpose.FINAL_EPISODE, plan)
            winners = positions[played.mean(played.returns) > highest[positions]]
            best.actions[winners] = candidate.actions[winners]
            highest[positions] = np.maximum(highest[positions], played.mean(played.returns))
            left[positions] -= played.steps
            if not len(positions := positions[left[positions] > 0]):
                break
        return best
