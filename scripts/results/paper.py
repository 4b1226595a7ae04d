"""The table of docs/paper.md: the three tasks of Riedmiller (2005), under its success tests.

usage: python scripts/results/paper.py {pole,hillcar,regulator} {ours,riedmiller} [KEY=VALUE ...]
"""

import sys

import numpy as np
from measure import FIRST_EPISODE

import nfq
from nfq.envs import paper
from nfq.envs.dynamics import Dynamics
from nfq.envs.native import NativeEnvs

STARTS = 1000
RIEDMILLER = {
    "pole": "env.id=nfq/PoleBalancing-v0 collect.epsilon=1 fit.hint_rows=0 fit.k=20 "
    "stop.iterations=1",
    "hillcar": "",
    "regulator": "env.id=nfq/CartPoleRegulator-v0 collect.steps=100",
}
TESTS: dict[str, tuple[Dynamics, int]] = {
    "pole": (paper.PoleBalancing(), 3000),
    "hillcar": (paper.HillCar(), 300),
    "regulator": (paper.CartPoleRegulator(start_range=1), 3000),
}


def passing(task: str, trainer: nfq.Trainer, seeds: np.ndarray, starts: int) -> np.ndarray:
    """Those of the seeds whose last policy succeeds from every start."""
    dynamics, steps = TESTS[task]
    nets = trainer.progress.last.take(seeds)
    greedy = trainer.fitter.greedy(nets, starts)
    live = np.arange(len(seeds) * starts)
    envs = NativeEnvs(dynamics, trainer.spaces.head, dynamics.size, len(live), None)
    obs, sound = envs.reset(live, FIRST_EPISODE + live % starts).raw, np.ones(len(seeds), bool)
    for _ in range(steps):
        if not len(live):
            break
        outcome = envs.step(live, greedy(live, obs, np.zeros((len(live), 0), bool)))
        obs = outcome.raw
        if outcome.terminated.any():
            sound[live[outcome.reward == -paper.FAILURE_COST] // starts] = False
            going = ~outcome.terminated & sound[live // starts]
            live, obs = live[going], obs[going]
    if task != "pole":  # the car must have arrived, and the cart must end in the goal
        sound[live[(task == "hillcar") | (np.abs(obs[:, 0]) >= 0.05)] // starts] = False
    return seeds[sound]


def successes(task: str, trainer: nfq.Trainer, seeds: np.ndarray) -> np.ndarray:
    for starts in 10, 100, STARTS:  # each set holds the one before, which only saves time
        seeds = passing(task, trainer, seeds, starts) if len(seeds) else seeds
    return seeds


def from_random_steps(words: list[str]) -> None:
    for steps in 300, 600, 900, 1200:
        config = nfq.load_config("num_seeds=50", *words, f"collect.steps={steps}")
        with nfq.Trainer(config) as trainer:
            trainer.iterate()
        passed = successes("pole", trainer, np.arange(config.num_seeds))
        print(f"{steps} transitions: {len(passed)} of {config.num_seeds} succeed", flush=True)


def first_success(task: str, words: list[str]) -> None:
    with nfq.Trainer(nfq.load_config("num_seeds=20", *words)) as trainer:
        progress = trainer.progress
        while not trainer.finished:
            seeds = np.array([record["seed"] for record in trainer.iterate()])
            passed = successes(task, trainer, seeds - trainer.config.seed)
            progress.solved_at[passed] = progress.steps[passed]  # which also rests them
    steps = np.sort(progress.solved_at[progress.solved])
    mean = f", after a mean of {steps.mean():,.0f} steps" if len(steps) else ""
    print(f"{len(steps)} of {len(progress.solved)} succeed{mean}: {steps.tolist()}", flush=True)


def main(task: str, method: str, *words: str) -> None:
    recipe = {"ours": f"preset={task}", "riedmiller": f"preset=riedmiller {RIEDMILLER[task]}"}
    settings = [*recipe[method].split(), "eval.every=0", *words]
    from_random_steps(settings) if task == "pole" else first_success(task, settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
