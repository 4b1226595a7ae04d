"""Saves example runs with the nfq that is installed, and what that version makes of each.

    export PYTHONPATH=tests/support:scripts/results
    python tests/release/save_runs.py tests/saved/NEW_FOLDER [RUN ...]

Run it at a release. The folders that it has written are never written again.
"""

import copy
import json
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import plants
from helpers import as_numbers

import nfq
from nfq.data import write_log

BRIEF = "fit.k=2", "fit.steps_per_target=3", "net.hidden=[6]", "threads=1", "stop.iterations=2"
ONLINE = "collect.steps=24", "collect.num_envs=2", "eval.episodes=2"
CATCH = "env.id=pixel_tasks:Catch-v0", "env.kwargs.continuous=true", "actions=continuous", *ONLINE
PLANT = "collect.steps=64", "collect.num_envs=4", "eval.episodes=1"
RUNS = {
    "mixer": [
        *plants.Mixer.words(),
        *("data.path=mixer.csv", "plant.weights={temp:2}", "plant.max_move={cold:20,hot:30}"),
        *("plant.penalty=5", *PLANT),
    ],
    "historian": [
        *("data.path=historian.csv", "data.action=Steam (%)", "data.time=[day,hour]"),
        *("data.missing=hold", "data.where={mode:auto}", "data.period=2s"),
        *("plant.track={outlet:outlet_sp}", "plant.given=[flow]", "plant.horizon=12", *PLANT),
    ],
    "labels": [
        *("data.path=labels.csv", "data.terminated=done", "data.episode=batch"),
        *("data.history=1", "data.evidence=20", "fit.gamma=0.8"),
    ],
    "guarded": ["data.path=labels.csv", "data.terminated=done", "data.episode=batch"],
    "masked": [
        *("env.id=toy_envs:Masked-v0", "eval.env.kwargs.max_episode_steps=6", "eval.every=1"),
        *("stop.patience=9", "num_seeds=2", *ONLINE),
    ],
    "switches": ["env.id=release_envs:Switches-v0", "env.history=1", *ONLINE],
    "compiled": ["env.id=release_envs:Draught-v0", "actions=continuous", "env.history=1", *ONLINE],
    "counted": ["env.id=toy_envs:Chain-v0", *ONLINE],
    "runaways": ["env.id=Pendulum-v1", "actions=continuous", *ONLINE],
    "sparse_inputs": [
        "env.id=Pendulum-v1",
        "actions=continuous",
        "fit.sparse_inputs=true",
        *ONLINE,
    ],
    "lives": ["env.id=pixel_tasks:Static-v0", "net.conv=[[2,3,2]]", "env.lives=lives", *ONLINE],
    "continuous_images": [*CATCH, "net.conv=[[2,3,2]]"],
    "factored": ["env.id=space_envs:Parts-v0", "env.kwargs.kind=selectors", *ONLINE],
    "mixed": ["env.id=space_envs:Parts-v0", "env.kwargs.kind=nested", "env.history=1", *ONLINE],
    "boxes": ["env.id=space_envs:Parts-v0", "env.kwargs.kind=boxes", *ONLINE],
    "cameras": ["env.id=space_envs:Sensors-v0", "net.conv=[[2,3,2]]", *ONLINE],
    "strips": ["env.id=space_envs:Sensors-v0", "net.conv=[[2,3,2],strips]", *ONLINE],
    "goals": ["env.id=space_envs:Bits-v0", "env.kwargs.count=3", *ONLINE],
    "continuous_module": [*CATCH, "net.module=release_envs:network"],
    "overlapped": ["env.id=toy_envs:Chain-v0", "overlap=all", *ONLINE],
}


def write_logs():
    mixer = plants.operate(plants.Mixer, plants.pi_control(plants.Mixer), 700, seed=0)
    write_log("mixer.csv", {name: column.round(2) for name, column in mixer.items()})

    log = plants.operate(plants.Exchanger, plants.pi_control(plants.Exchanger), 900, seed=0)
    with open("historian.csv", "w", encoding="utf-8") as file:
        print("day;hour;outlet;outlet_sp;flow;mode;Steam (%)", file=file)
        for row in range(900):
            hour = f"08:{row // 30:02}:{2 * (row % 30):02}"
            outlet = "Bad" if row % 97 == 5 else f"{log['outlet'][row]:.2f}"
            mode = "manual" if 400 <= row < 420 else "auto"
            cells = (
                outlet,
                log["outlet_sp"][row],
                log["flow"][row],
                mode,
                log["steam"][row].round(1),
            )
            print("2030-01-31", hour, *cells, sep=";", file=file)

    rng = np.random.default_rng(0)
    x, door = rng.uniform(-1, 1, 120).round(2), rng.choice(["shut", "ajar"], 120)
    action = np.where((x < 0) & (rng.random(120) < 0.5), "bold", "calm")
    columns = {"batch": np.arange(120) // 10, "x": x, "door": door, "action": action}
    write_log(
        "labels.csv", columns | {"reward": x * (action == "bold"), "done": np.arange(120) % 10 // 9}
    )


def as_plain(obs):
    if isinstance(obs, dict):
        return {name: as_plain(part) for name, part in obs.items()}
    return np.asarray(obs).tolist()


def observations_for(config, policy):
    if config.env.id:
        env = gym.make(config.env.id, **config.env.kwargs)
        return [as_plain(env.reset(seed=seed)[0]) for seed in range(3)]
    if config.plant.track:
        low, high = policy.controller.covered
        return [(low + share * (high - low)).round(2).tolist() for share in (0.5, 0.52, 0.55)]
    return [[-0.5, "shut"], [0.5, "ajar"], [0.1, "shut"]]


def played(policy, observations, is_continuous):
    """As one episode."""
    values, actions = [], []
    for obs in observations:
        if is_continuous:
            values.append(policy.value(obs, copy.copy(policy).act(obs)))
        else:
            values.append(policy.q_values(obs).tolist())
        actions.append(as_numbers(policy, policy.act(obs)).tolist())
    return {"q_values": values, "actions": actions}


def save(name, words):
    config = nfq.load_config(*BRIEF, *words, f"run_dir={name}")
    result = nfq.train(config)
    is_continuous = config.actions == "continuous" or bool(config.plant.track)
    is_continuous |= name in ("mixed", "boxes")
    observations = observations_for(config, result.policy())
    record = {"observations": observations}
    for which in "best", "last":
        record[which] = played(result.policy(which=which), observations, is_continuous)
    for path in *Path(name).rglob("events.out.*"), *Path(name).glob(".lock"):
        path.unlink()
    saved = Path(name, "config.yaml")  # its log is named from the folder, wherever that lies
    saved.write_text(saved.read_text().replace(f"{Path.cwd()}{os.sep}", ""))

    with tempfile.TemporaryDirectory() as twin:
        shutil.copytree(name, twin, dirs_exist_ok=True)
        policy = nfq.resume(twin, {"stop.iterations": 4}).policy(which="last")
        record["after_4_iterations"] = played(policy, observations, is_continuous)
        lines = Path(twin, "metrics.jsonl").read_text().splitlines()
    return record | {
        "losses": [x["train/loss"] for x in map(json.loads, lines) if "train/loss" in x]
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    write_logs()
    lines = [f'"{name}": {json.dumps(save(name, RUNS[name]))}' for name in sys.argv[2:] or RUNS]
    Path("played.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
