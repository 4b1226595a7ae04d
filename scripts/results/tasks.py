"""The defaults on many tasks, as in docs/results.md. It needs the extra `tasks`.

usage: python scripts/results/tasks.py TABLE [TASK ...] [KEY=VALUE ...]
TABLE is tuned, unseen, continuous, far, control, games, atari or ablation.
control needs that extra.
"""

import statistics
import sys
import time
from typing import NamedTuple

import control_suite
import regulator
import stock
from measure import gymnasium_return

import nfq
from nfq.envs.making import env_maker

IMAGE = "env.wrappers=[minigrid.wrappers.ImgObsWrapper]"
WEIGHTS = "env.wrappers=[{_target_:mo_gymnasium.wrappers.LinearReward,weight:[0.9,0.1]}]"
NO_LIDAR = "env.kwargs.use_lidar=false"


class Row(NamedTuple):
    env_id: str
    steps: int
    episodes: int  # few where the task is deterministic, and many where the returns are noisy
    words: str = ""


TUNED = {
    "Acrobot": Row("Acrobot-v1", 20_000, 100),
    "MountainCar": Row("MountainCar-v0", 30_000, 100),
    "LunarLander": Row("LunarLander-v3", 60_000, 50),
    "Pendulum": Row("Pendulum-v1", 12_000, 500),
    "MountainCarContinuous": Row("MountainCarContinuous-v0", 20_000, 20),
    "InvertedPendulum": Row("InvertedPendulum-v5", 15_000, 10),
    "CliffWalking": Row("CliffWalking-v1", 20_000, 1),
    "FrozenLake": Row("FrozenLake-v1", 50_000, 1000),
    "Taxi": Row("Taxi-v4", 100_000, 300),
    "Blackjack": Row("Blackjack-v1", 50_000, 50_000),
    "MiniGrid-Empty": Row("MiniGrid-Empty-8x8-v0", 20_000, 1, IMAGE),
    "FlappyBird": Row("flappy_bird_gymnasium:FlappyBird-v0", 30_000, 30, NO_LIDAR),
    "deep-sea-treasure": Row("deep-sea-treasure-v0", 20_000, 1, WEIGHTS),
}
# Chosen, with their budgets, before any of them was run. They must never be tuned on.
UNSEEN = {
    "Stock": Row("Stock-v0", 30_000, 0),
    "InvertedDoublePendulum": Row("InvertedDoublePendulum-v5", 30_000, 10),
    "Reacher": Row("Reacher-v5", 30_000, 100),
    "FrozenLake8x8": Row("FrozenLake8x8-v1", 50_000, 300),
}
CONTINUOUS = {
    name: Row(env_id, steps, episodes, "actions=continuous")
    for name, env_id, steps, episodes in [
        ("Hopper", "Hopper-v5", 100_000, 10),
        ("HalfCheetah", "HalfCheetah-v5", 100_000, 5),
        ("Walker2d", "Walker2d-v5", 100_000, 10),
        ("Ant", "Ant-v5", 100_000, 10),
        ("LunarLander", "LunarLanderContinuous-v3", 60_000, 50),
        ("Pendulum", "Pendulum-v1", 4000, 100),
        ("Regulator", "Regulator-v0", 30_000, 100),
        ("FreeRegulator", "FreeRegulator-v0", 30_000, 100),
    ]
}
FAR = {
    "MountainCarContinuous": Row("MountainCarContinuous-v0", 20_000, 20, "actions=continuous"),
    "DoorKey-5x5": Row("MiniGrid-DoorKey-5x5-v0", 50_000, 50, IMAGE),
    "LavaGapS7": Row("MiniGrid-LavaGapS7-v0", 50_000, 50, IMAGE),
    "DoorKey-8x8": Row("MiniGrid-DoorKey-8x8-v0", 150_000, 20, IMAGE),
}
CONTROL = {
    name: Row(f"dmc/{name}", 50_000, 20, "actions=continuous")
    for name in control_suite.TUNED + control_suite.PUT_ASIDE
}
GAMES = {
    "MinAtar-Breakout": Row("MinAtar/Breakout-v1", 500_000, 100, "preset=minatar"),
    "MinAtar-SpaceInvaders": Row("MinAtar/SpaceInvaders-v1", 500_000, 50, "preset=minatar"),
    "Breakout": Row("ALE/Breakout-v5", 100_000, 20, "preset=atari"),
}
# Every second one of the Atari 100k games that were not tuned on, in the order of the alphabet.
UNSEEN_ATARI = {
    game: Row(f"ALE/{game}-v5", 50_000, 10, "preset=atari")
    for game in [
        *("Alien", "Assault", "BankHeist", "ChopperCommand", "DemonAttack", "Frostbite", "Hero"),
        *("Kangaroo", "KungFuMaster", "PrivateEye", "RoadRunner", "UpNDown"),
    ]
}
TABLES = {
    "tuned": TUNED,
    "unseen": UNSEEN,
    "continuous": CONTINUOUS,
    "far": FAR,
    "control": CONTROL,
    "games": GAMES,
    "atari": UNSEEN_ATARI,
    "ablation": TUNED,
}
ABLATIONS = [
    "net.layer_norm=false",
    "net.shrink=1",
    "fit.advantage=0",
    "fit.average=0",
    "fit.anneal_steps=0",
    "optimizer.weight_decay=0",
    "fit.slack=null",
    "fit.n_step=1",
    "fit.cut_returns=false",
    "collect.search=0 collect.hold=1",
    "collect.novelty=0",
]


def last_returns(row: Row, *words: str) -> list[float]:
    """Evaluation does not change what is learned, so it is left out."""
    budget = f"stop.steps={row.steps}", "eval.every=0"
    config = nfq.load_config(f"env.id={row.env_id}", *row.words.split(), *budget, *words)
    with nfq.Trainer(config) as trainer:
        for _ in range(row.steps // trainer.config.collect.steps):  # stop.steps would round up
            trainer.iterate()
    policies = [trainer.policy(config.seed + at, "last") for at in range(config.num_seeds)]
    if row.env_id == "Stock-v0":
        levels = range(stock.SHELF + 1)
        return [stock.daily_profit([policy.act([x]) for x in levels]) for policy in policies]
    if row.env_id in regulator.PLANTS:
        return [
            regulator.Regulator(row.env_id).cost_ratio(lambda x, p=p: p.predict(x)[0], row.episodes)
            for p in policies
        ]
    make = env_maker(config.env, None)
    return [gymnasium_return(policy, make(), row.episodes) for policy in policies]


def show(name: str, row: Row, *words: str) -> None:
    start = time.process_time()
    found = sorted(last_returns(row, *words))
    each = ", ".join(f"{x:.4g}" for x in found)
    seconds = time.process_time() - start
    middle = f"median {statistics.median(found):.4g}, mean {statistics.fmean(found):.4g}"
    print(f"{name}: {middle} ({each}), {seconds:.0f} s", flush=True)


def main(table: str, *arguments: str) -> None:
    words = [word for word in arguments if "=" in word]
    rows = TABLES[table]
    names = [word for word in arguments if word not in words] or list(rows)
    if table == "unseen":
        print(f"Stock's best daily profit is {stock.daily_profit():.4g}.")
    for name in names:
        if table != "ablation":
            show(name, rows[name], f"num_seeds={3 if table in ('games', 'control') else 5}", *words)
            continue
        row = rows[name]._replace(
            episodes=min(rows[name].episodes, max(rows[name].episodes // 5, 10))
        )
        for change in "", *ABLATIONS:
            show(f"{name} {change}", row, "num_seeds=1", *change.split(), *words)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TABLES:
        sys.exit(__doc__)
    main(*sys.argv[1:])
