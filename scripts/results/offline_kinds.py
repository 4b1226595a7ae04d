"""The fixed-batch defaults on several kinds of log. Each seed gets logs of its own.

usage: python scripts/results/offline_kinds.py FOLDER [KIND ...] [KEY=VALUE ...]

FOLDER keeps the logs. seed=N chooses the first of the seeds, and num_seeds how many.
"""

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from measure import gymnasium_return, spread, trained
from offline import command
from plants import Heater, operate, performance, pi_control

import nfq
from nfq.data import write_log

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
import machine_task


class Kind(NamedTuple):
    write: Callable[[Path, int], object]
    measure: Callable[[nfq.Policy], float]
    words: str = ""


def played(env_id: str, steps: int, teacher_steps: int = 0, epsilon: float = 1) -> Kind:
    def write(log: Path, seed: int) -> None:
        options = []
        if teacher_steps:
            words = f"env.id={env_id}", f"seed={seed}", f"stop.steps={teacher_steps}"
            teacher = nfq.train(nfq.load_config(*words, f"run_dir={log.with_suffix('.run')}"))
            options = ["--policy", teacher.run_dir, "--epsilon", epsilon]
        command("collect", env_id, "--steps", steps, "--out", log, "--seed", seed, *options)

    episodes = 300 if "Lake" in env_id else 20

    def measure(policy: nfq.Policy) -> float:
        env = gym.make(env_id)
        if isinstance(env.action_space, gym.spaces.Box):  # the log spells a grid's points as text
            env = gym.wrappers.TransformAction(env, json.loads, None)
        return gymnasium_return(policy, env, episodes)

    return Kind(write, measure)


def machine_value(policy: nfq.Policy) -> float:
    """As a share of the optimum's."""
    choices = [machine_task.ACTIONS.index(policy.act([x])) for x in range(machine_task.STATES)]
    return machine_task.exact_q(choices)[0, choices[0]] / machine_task.exact_q()[0].max()


def write_heater(log: Path, seed: int) -> None:
    """The PI, with its heater dithered and rounded to 11 levels."""
    rng, control = np.random.default_rng(seed), pi_control(Heater)

    def dithered(row: dict[str, float]) -> np.ndarray:
        return (control(row) + rng.normal(0, 15)).clip(0, 100).round(-1)

    columns = operate(Heater, dithered, 30_000, seed)
    reward = -np.abs(np.roll(columns["T1"], -1) - columns["T1_sp"])
    write_log(log, columns | {"error": columns["T1_sp"] - columns["T1"], "reward": reward})


def heater_error(policy: nfq.Policy) -> float:
    def control(row: dict[str, float]) -> float:
        return policy.act(row | {"error": row["T1_sp"] - row["T1"]})

    return -performance(Heater, operate(Heater, control, 3000, seed=1000)).error


KINDS = {
    "CartPole-random": played("CartPole-v1", 10_000),
    "CartPole-narrow": played("CartPole-v1", 10_000, 100_000, 0.1),
    "Acrobot-narrow": played("Acrobot-v1", 10_000, 100_000, 0.1),
    "Lander-middling": played("LunarLander-v3", 30_000, 15_000, 0.3),
    "Pendulum-random": played("Pendulum-v1", 10_000),
    "Lake-random": played("FrozenLake-v1", 30_000)._replace(words="data.categorical=[obs]"),
    "Machine": Kind(
        lambda log, seed: write_log(log, machine_task.random_log(seed=seed)),
        machine_value,
        "fit.gamma=0.9",
    ),
    "Heater": Kind(write_heater, heater_error, "data.action=Q1 data.history=2 fit.gamma=0.95"),
}


def main(folder: str, *arguments: str) -> None:
    words = [word for word in arguments if "=" in word]
    config = nfq.load_config("num_seeds=5", *words)
    for name in [word for word in arguments if word not in words] or KINDS:
        kind, found = KINDS[name], []
        for seed in range(config.seed, config.seed + config.num_seeds):
            log = Path(folder, f"{name}_{seed}.csv")
            if not log.exists():
                kind.write(log, seed)
            settings = (
                f"data.path={log}",
                *kind.words.split(),
                *words,
                f"seed={seed}",
                "num_seeds=1",
            )
            found.append(kind.measure(trained(*settings)[1][0]))
        print(f"{name}: {spread(found)}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
