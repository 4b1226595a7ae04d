"""The defaults on the tasks of space_tasks.py and on FetchReach, or Stable-Baselines3 on them.

usage: python scripts/results/spaces.py [sb3] [TASK ...] [KEY=VALUE ...]

seed=N chooses the first of the seeds, and num_seeds how many. Each is a run of its own.
FetchReach needs gymnasium-robotics, and MuJoCo 3.3.
"""

import functools
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import space_tasks as tasks
from measure import FIRST_EPISODE, spread, trained

import nfq

EPISODES = 100
Act = Callable[[Any, dict], Any]  # from an observation and its info


class Case(NamedTuple):
    make: Callable[[int], gym.Env]  # from a seed
    steps: int
    measure: str = "grade"  # 0 for random play and 1 for the optimum; or return, share, success
    peer: str | None = "PPO"
    words: str = ""


def limited(env: gym.Env) -> gym.Env:
    return gym.wrappers.TimeLimit(env, env.steps)


def fixed(kind: type, *arguments: int) -> Callable[[int], gym.Env]:
    return lambda _: limited(kind(*arguments))


def drawn(kind: type) -> Callable[[int], gym.Env]:
    return lambda seed: limited(kind(seed))


CASES = {
    "Dials4": Case(fixed(tasks.Dials, 4), 10_000, "return"),
    "Dials10": Case(fixed(tasks.Dials, 10), 30_000, "return"),
    "Budget": Case(fixed(tasks.Budget), 30_000, "share"),
    "Overdraft": Case(fixed(tasks.Overdraft), 30_000, "share"),
    "Hybrid": Case(fixed(tasks.Hybrid), 10_000, peer=None),
    "Gearbox": Case(fixed(tasks.Gearbox), 10_000, peer=None),
    "Camera": Case(fixed(tasks.Camera), 20_000, words="net=cnn"),
    "Fetch": Case(lambda _: gym.make("gymnasium_robotics:FetchReach-v4"), 20_000, "success", "SAC"),
    "Bits": Case(fixed(tasks.Bits), 50_000, "success", "DQN"),
    "Couplings": Case(drawn(tasks.Couplings), 30_000),
    "Crews": Case(drawn(tasks.Crews), 30_000, peer=None),
    "Generators": Case(drawn(tasks.Generators), 30_000, peer=None),
    "Servers": Case(drawn(tasks.Servers), 30_000),
}


def play(env: gym.Env, act: Act) -> tuple[float, float]:
    """The mean return, and the share of episodes that end in success."""
    total = successes = 0.0
    for episode in range(EPISODES):
        (obs, info), is_over = env.reset(seed=FIRST_EPISODE + episode), False
        while not is_over:
            obs, reward, *flags, info = env.step(act(obs, info))
            total, is_over = total + float(reward), any(flags)
        successes += float(info.get("is_success", 0))
    return total / EPISODES, successes / EPISODES


def measured(case: Case, env: gym.Env, act: Act) -> float:
    found, success = play(env, act)
    if case.measure in ("return", "success"):
        return found if case.measure == "return" else success
    best, _ = play(env, lambda *_: env.unwrapped.best())
    if case.measure == "share":
        return found / best
    env.action_space.seed(0)
    random, _ = play(env, lambda _, info: env.action_space.sample(info.get("action_mask")))
    return (found - random) / (best - random)


def by_nfq(case: Case, seed: int, words: list[str]) -> Act:
    words = [f"stop.steps={case.steps}", *case.words.split(), *words, f"seed={seed}", "num_seeds=1"]
    _, (policy,) = trained(*words, env_fn=functools.partial(case.make, seed))
    return lambda obs, info: policy.act(obs, info.get("action_mask"))


def by_sb3(case: Case, seed: int, words: list[str]) -> Act:
    """With its defaults, and with its hindsight buffer for goals."""
    import stable_baselines3 as sb3

    env, options = case.make(seed), {}
    if case.measure == "success":
        options = {"replay_buffer_class": sb3.HerReplayBuffer, "buffer_size": case.steps}
    kind = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    model = getattr(sb3, str(case.peer))(kind, env, seed=seed, **options).learn(case.steps)
    return lambda obs, _: model.predict(obs, deterministic=True)[0]


def main(*arguments: str) -> None:
    words = [word for word in arguments if "=" in word]
    config = nfq.load_config("num_seeds=5", *words)
    learn = by_sb3 if "sb3" in arguments else by_nfq
    for name in [word for word in arguments if word in CASES] or CASES:
        case, found, seconds = CASES[name], [], []
        if learn is by_sb3 and not case.peer:
            continue
        for seed in range(config.seed, config.seed + config.num_seeds):
            start = time.process_time()
            act = learn(case, seed, words)
            seconds.append(time.process_time() - start)
            found.append(measured(case, case.make(seed), act))
        print(f"{name}: {spread(found)}, in {statistics.median(seconds):.0f} s", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
