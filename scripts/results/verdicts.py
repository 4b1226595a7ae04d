"""How often `nfq score` is right, over pairs of policy and log whose true gain is known.

usage: python scripts/results/verdicts.py FOLDER {cartpole,sepsis} [SEED ...]
       python scripts/results/verdicts.py FOLDER total

scripts/results/loop_results.py does the same for plants.
"""

import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from measure import gymnasium_return
from offline import command

import nfq


class Pair(NamedTuple):
    run: Path
    log: Path
    policy_value: float  # the true discounted returns
    logger_value: float


def trained(run: Path, *words: str) -> Path:
    if not run.exists():
        nfq.train(nfq.load_config(*words, f"run_dir={run}"))
    return run


class Noisy:
    """A policy with a share of random actions, as `nfq collect` plays it."""

    def __init__(self, policy: nfq.Policy, epsilon: float) -> None:
        self.policy, self.epsilon, self.rng = policy, epsilon, np.random.default_rng(0)
        self.reset = policy.reset

    def act(self, obs: np.ndarray) -> int:
        return (
            int(self.rng.integers(2)) if self.rng.random() < self.epsilon else self.policy.act(obs)
        )


def cartpole_pairs(folder: Path, name: str, seed: int) -> Iterator[Pair]:
    """Three policies of rising skill and one learned from each log, on logs of two of them."""
    words = f"seed={seed}", "eval.every=0"
    runs = [
        trained(folder / f"cartpole_{seed}_{n}", *words, f"stop.iterations={n}") for n in (1, 3, 8)
    ]

    def value(policy: nfq.Policy | Noisy, episodes: int) -> float:
        env = gym.make("CartPole-v1", max_episode_steps=800)  # gamma leaves 0.4% beyond that
        return gymnasium_return(policy, env, episodes, nfq.FitConfig().gamma)

    values = {run: value(nfq.load_policy(run), 60) for run in runs}
    for logger, epsilon in (runs[0], 1.0), (runs[1], 0.3):
        log = folder / f"cartpole_{seed}_{epsilon}.csv"
        if not log.exists():
            options = "--policy", logger, "--epsilon", epsilon, "--seed", seed
            command("collect", "CartPole-v1", "--steps", 10_000, "--out", log, *options)
        logged = value(Noisy(nfq.load_policy(logger), epsilon), 400)
        own = trained(log.with_suffix(".run"), f"data.path={log}", f"seed={seed}")
        values[own] = value(nfq.load_policy(own), 60)
        for run in *runs, own:
            yield Pair(run, log, values[run], logged)


class Sepsis:
    """ICU-Sepsis (Choudhary, Gupta and Thomas, 2024), whose tables give exact values."""

    def __init__(self) -> None:
        import icu_sepsis  # noqa: F401

        env = gym.make("Sepsis/ICU-Sepsis-v2").unwrapped
        self.moves, self.starts = env.dynamics["tx_mat"], env.dynamics["d_0"]
        self.rewards, self.clinicians = env.dynamics["r_mat"], env.expert_policy
        self.features = env.state_cluster_centers
        self.is_end = np.arange(len(self.starts)) >= 713

    def value(self, chances: np.ndarray, gamma: float) -> float:
        going = chances * ~self.is_end[:, None]
        moves = np.einsum("sa,sat->st", going, self.moves)
        rewards = np.einsum("sa,sat,sat->s", going, self.moves, self.rewards)
        return float(self.starts @ np.linalg.solve(np.eye(len(moves)) - gamma * moves, rewards))

    def log(self, chances: np.ndarray, episodes: int, seed: int) -> dict[str, np.ndarray]:
        rng, rows = np.random.default_rng(seed), []

        def drawn(weights: np.ndarray) -> int:
            return int(np.searchsorted(weights.cumsum(), rng.random() * weights.sum(), "right"))

        for episode in range(episodes):
            state = drawn(self.starts)
            while not self.is_end[state]:
                action = drawn(chances[state])
                following = drawn(self.moves[state, action])
                reward = self.rewards[state, action, following]
                rows.append((episode, self.features[state], action, reward, self.is_end[following]))
                state = following
        names = "episode", "obs", "action", "reward", "terminated"
        return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))

    def chances_of(self, policy: nfq.Policy) -> np.ndarray:
        return np.eye(self.moves.shape[1])[[policy.act(x) for x in self.features]]


def sepsis_pairs(folder: Path, name: str, seed: int) -> Iterator[Pair]:
    """A policy, one with no guard and one that aims at harm, on their own log and on another."""
    task, gamma = Sepsis(), nfq.FitConfig().gamma
    logs = [folder / f"sepsis_{seed}_{at}.npz" for at in range(2)]
    for at, log in enumerate(logs):
        np.savez(log, **task.log(task.clinicians, 4000, 2 * seed + at))
    harmful = folder / f"sepsis_{seed}_harm.npz"
    with np.load(logs[0]) as columns:
        np.savez(harmful, **{**columns, "reward": -columns["reward"]})
    kinds = ("usual", logs[0], "null"), ("free", logs[0], 0), ("harm", harmful, 0.1)
    for kind, log, support in kinds:
        words = f"data.path={log}", f"data.support={support}", f"seed={seed}"
        run = trained(folder / f"sepsis_{seed}_{kind}", *words)
        true = task.value(task.chances_of(nfq.load_policy(run)), gamma)
        for source in logs:
            yield Pair(run, source, true, task.value(task.clinicians, gamma))


def judge(folder: Path, name: str, *seeds: str) -> None:
    pairs = {"cartpole": cartpole_pairs, "sepsis": sepsis_pairs}[name]
    found = []
    for seed in map(int, seeds or "234"):
        for run, log, policy_value, logger_value in pairs(folder, name, seed):
            scored = json.loads(command("score", run, log, "--json"))
            size = abs(logger_value)
            true, (low, high) = (
                (policy_value - logger_value) / size,
                np.divide(scored["gain_interval"], size),
            )
            found.append({"true": true, "low": low, "high": high, "verdict": scored["verdict"]})
            each = [f"{by} {x['value'] / size:+.1%}" for by, x in scored["gain_by"].items()]
            print(
                f"{run.name} on {log.name}: true {true:+.1%}, {scored['verdict']}, {low:+.1%} to "
                f"{high:+.1%} ({', '.join(each)}, coverage {scored['coverage']:.0%})",
                flush=True,
            )
    (folder / f"{name}.json").write_text(json.dumps(found))


def total(folder: Path) -> None:
    tasks = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
    for name, pairs in (tasks | {"all": [x for found in tasks.values() for x in found]}).items():
        worse = [x["verdict"] == "better" for x in pairs if x["true"] < -0.02]
        gaining = [x["verdict"] == "better" for x in pairs if x["true"] >= 0.1]
        held = sum(x["low"] <= x["true"] <= x["high"] for x in pairs)
        print(
            f"{name}: the interval held the gain in {held} of {len(pairs)}. Called better: "
            f"{sum(worse)} of {len(worse)} that are worse, "
            f"and {sum(gaining)} of {len(gaining)} that gain."
        )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    total(folder) if sys.argv[2] == "total" else judge(folder, *sys.argv[2:])
