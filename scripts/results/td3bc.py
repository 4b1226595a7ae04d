"""d3rlpy's TD3+BC on a log of hopper_logs.py. Run it in a venv with d3rlpy and MuJoCo.

usage: python scripts/results/td3bc.py LOG [STEPS]
"""

import sys
import time

import d3rlpy
import gymnasium as gym
import numpy as np

FIRST_EPISODE = 10**9  # as in scripts/results/measure.py


def main(log: str, steps: str = "50000") -> None:
    start = time.perf_counter()
    with np.load(log) as file:
        columns = dict(file)
    order = np.argsort(columns["episode"], kind="stable")
    columns = {name: values[order] for name, values in columns.items()}
    is_last = np.diff(columns["episode"], append=-1) != 0
    terminated = columns["terminated"].astype(bool)
    obs, action = (
        np.column_stack([x for name, x in columns.items() if name.startswith(kind)]).astype("f4")
        for kind in ("obs", "action")
    )
    reward = columns["reward"].astype("f4")
    dataset = d3rlpy.dataset.MDPDataset(obs, action, reward, terminated, is_last & ~terminated)

    d3rlpy.seed(0)
    scaler = d3rlpy.preprocessing.StandardObservationScaler()  # as in the paper
    learner = d3rlpy.algos.TD3PlusBCConfig(observation_scaler=scaler).create()
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    learner.fit(dataset, n_steps=int(steps), n_steps_per_epoch=int(steps), **quiet)
    seconds = time.perf_counter() - start

    env, total = gym.make("Hopper-v5"), 0.0
    for episode in range(10):
        obs, _ = env.reset(seed=None if episode else FIRST_EPISODE)
        is_over = False
        while not is_over:
            obs, reward, *flags, _ = env.step(learner.predict(obs[None])[0])
            total, is_over = total + reward, any(flags)
    print(f"{total / 10:.0f}, in {seconds:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
