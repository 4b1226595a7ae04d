"""A user's program, written against what the second release added. It is never edited."""

import json
import shutil
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import release_envs

import nfq
from nfq.data import describe, read_log, write_log

BRIEF = "fit.k=2", "fit.steps_per_target=2", "stop.iterations=1", "eval.episodes=1"
TANK = "data.action=[valve]", "plant.track={level:level_sp}", "plant.given=[rain]"


def tank_log(rows=1500):
    rng, level, integral, found = np.random.default_rng(0), 50.0, 50.0, []
    for setpoint in rng.uniform(40, 60, rows // 30).repeat(30):
        reading, rain = level + rng.normal(0, 0.05), rng.uniform(0, 1)
        integral += 0.1 * (setpoint - reading)
        valve = integral + 0.5 * (setpoint - reading)
        found.append((reading, setpoint, rain, valve))
        level += 0.2 * (valve + rain - level)
    columns = dict(zip(("level", "level_sp", "rain", "valve"), np.array(found).T, strict=True))
    return {"time": 5 * np.arange(rows)} | columns


def test_every_key_by_its_position():
    wrappers = [{"_target_": "gymnasium.wrappers.ClipReward", "min_reward": -5}]
    config = nfq.Config(
        nfq.EnvConfig("release_envs:Draught-v0", {}, 5, 1, True, wrappers, False, None, None),
        nfq.NetConfig([8], "relu", None, False, True, None, None),
        nfq.OptimizerConfig("adam", 0.01, 0.01),
        nfq.FitConfig(
            *(2, 2, 32, 0.9, "auto", True, 10, "auto", 0.9, 1000, 0.0, 3, 0, False),
            *("current", False, 0.5, 1.5, 0.03, 0.3, 0.1, 10, "float32"),
        ),
        nfq.CollectConfig(40, 2, 0.1, 100, 1, 0, 0, 30, 0.2, 20),
        nfq.BufferConfig(1000),
        nfq.EvalConfig(1, 2, 50, {"id": None, "kwargs": {"max_episode_steps": 4}, "wrappers": []}),
        nfq.StopConfig(None, 2, None, True, None, 5),
        nfq.DataConfig(),
        *(3, 1, "cpu", 1, "run", None, 10, False, "continuous", nfq.PlantConfig()),
    )
    assert (config.fit.n_step_from, config.collect.random_steps) == (10, 20)
    assert (config.fit.huber, config.stop.patience, config.net.layer_norm) == (0.03, 5, True)
    records = []
    result = nfq.train(config, on_iteration=records.extend)
    assert [record["eval/mean_ep_length"] for record in records] == [4, 4]
    assert records[0].keys() >= {"train/actor_loss", "train/critic_loss", "eval/steps"}
    assert result.summary["seeds"][0].keys() >= {"eval_steps", "random_return"}
    resumed = nfq.resume("run", {"stop.iterations": 9}, on_iteration=lambda records: True)
    assert resumed.summary["iterations"] == 3

    data = nfq.DataConfig(
        *(None, None, "action", "reward", None, None, None, None, 0, 0.1, 0.3, "utf-8", "mask"),
        *("done", "cut", "batch", "clock", "1s", "hold", {"mode": "auto"}, False, 100),
    )
    assert (data.mask, data.episode, data.missing, data.evidence) == ("mask", "batch", "hold", 100)
    plant = nfq.PlantConfig({"y": "sp"}, ["d"], {"u": [0, 1]}, {"y": 2}, 0.1, 5, 0.5, 20)
    assert (plant.given, plant.wear, plant.max_move, plant.horizon) == (["d"], 0.1, 0.5, 20)


def test_a_compiled_environment_and_a_continuous_policy(cli):
    assert issubclass(release_envs.Draught, nfq.CompiledEnv)
    words = "env.id=release_envs:Draught-v0", "actions=continuous", "env.single=true"
    policy = nfq.train(nfq.load_config(*words, *BRIEF, "run_dir=run")).policy()
    power = policy.act([15])
    assert power in gym.make("Draught-v0").action_space
    assert isinstance(policy.value([15], power), float)
    actions, _ = policy.predict(np.float32([[15], [25]]), None, None, deterministic=True)
    assert actions[0] == pytest.approx(power)
    policy.save("policy.npz")
    assert nfq.load_policy("policy.npz").act([15]) == power

    cli("export", "run", "--out", "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    (found,) = session.run(["action"], {"obs": [policy.flatten([15])]})
    assert found[0] == pytest.approx(power, abs=1e-5)
    cli("export", "run", "--out", "policy.h")
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "policy.h"\n'
        "int main(void) { float obs[NFQ_INPUTS] = {15}, action[NFQ_ACTUATORS];\n"
        'int status = nfq_act(obs, action); printf("%f", action[0]); return status; }\n'
    )
    if shutil.which("cc"):
        subprocess.run(["cc", "main.c"], check=True)
        assert float(subprocess.check_output("./a.out")) == pytest.approx(power[0], abs=1e-4)


def test_masks_images_and_modules():
    policy = nfq.train(nfq.load_config("env.id=release_envs:Switches-v0", *BRIEF)).policy()
    only_first = [1, 0, 0, 0, 0, 0]
    assert policy.act([0.5], only_first) == policy.actions[0] == {"pump": 0, "fan": 1}
    assert policy.predict([0.5], action_masks=only_first)[0] == policy.actions[0]

    words = "env.id=pixel_tasks:Static-v0", "env.lives=lives", "collect.steps=40", *BRIEF
    picture = np.zeros((5, 7), np.uint8)
    assert nfq.train(nfq.load_config(*words, "net=cnn")).policy().act(picture) in (0, 1)
    module = "net.module=release_envs:network", "fit.precision=bfloat16", "run_dir=module"
    nfq.train(nfq.load_config(*words, *module))
    trusted = nfq.load_policy("module", trust_code=True)
    given = nfq.load_policy("module", module=release_envs.network)
    assert trusted.q_values(picture).tolist() == given.q_values(picture).tolist()


def test_a_historians_export():
    Path("log.csv").write_text(
        "day;hour;batch;x;mode;a;b;reward;done\n"
        "2030-01-31;08:00:00;1;1;auto;0.5;10;1;0\n"
        "2030-01-31;08:00:10;1;;auto;0.6;20;2;0\n"
        "2030-01-31;08:00:20;1;3;auto;0.7;30;3;1\n"
        "2030-01-31;08:00:30;2;4;manual;0.8;40;4;0\n"
    )
    words = "data.time=[day,hour]", "data.episode=batch", "data.terminated=done"
    words += "data.action=[a,b]", "data.missing=hold", "data.where={mode:auto}", "data.obs=[x]"
    log = read_log("log.csv", nfq.load_config(*words).data, actions="continuous")
    assert (log.obs.ravel().tolist(), log.action[:, 1].tolist()) == ([1, 1, 3], [10, 20, 30])
    assert describe(log).items() >= {"period": 10, "gaps": 0, "filled_cells": {"x": 1}}.items()


def test_a_plant(cli):
    write_log("tank.csv", tank_log())
    described = json.loads(cli("data", "tank.csv", *TANK, "--json"))
    assert described["excitation"]["valve"].keys() >= {"share", "moves", "enough"}
    objective = "plant.limits={valve:[0,100],level:[null,70]}", "plant.weights={level:2}"
    objective += "plant.wear=0.1", "plant.penalty=5", "plant.max_move=8", "plant.horizon=10"
    printed = cli("train", "data.path=tank.csv", *TANK, *objective, *BRIEF, "run_dir=run")
    assert printed.splitlines()[-1].startswith("Verdict: ")
    assert json.loads(Path("run/summary.json").read_text())["model_doubts"] == []

    score = json.loads(cli("score", "run", "tank.csv", "plant.wear=0.2", "--json"))
    assert score.keys() >= {"estimate", "interval", "log_return", "coverage", "warnings", "notes"}
    assert score.keys() >= {"gain_by", "gamma", "episodes", "transitions"}
    assert score["gain_interval"][0] <= score["gain"] <= score["gain_interval"][1]
    assert score["verdict"] in ("better", "worse", "unknown")
    assert score["gain_by"]["model"].keys() == {"value", "low", "high"}
    assert score["plant"].keys() >= {"policy", "log", "closeness", "has_model"}
    assert score["plant"]["log"].keys() >= {"cost", "tracking_error", "travel", "outside_limits"}

    policy, row = nfq.load_policy("run"), {"level": 50, "level_sp": 55, "rain": 0.5}
    policy.reset(action=[50])
    cli("export", "run", "--out", "plant.onnx")
    (found,) = onnxruntime.InferenceSession("plant.onnx").run(None, {"obs": [policy.flatten(row)]})
    (valve,) = policy.act(row)
    assert 42 <= valve <= 58
    assert found[0] == pytest.approx([valve], abs=1e-3)
    assert policy.outside == []
    policy.took([90])
    assert policy.act(row | {"rain": 9})[0] >= 82
    assert policy.outside == ["rain"]
    cli("report", "run", "--out", "report.html")
    cli("train", "data.path=[tank.csv]", *TANK, *objective, *BRIEF, "init_from=run")


def test_a_reward_that_reads_other_columns_and_the_action_before():
    def reward(obs, action, next_obs, terminated, previous_action):
        return -obs["rain"] * abs(action - previous_action)

    config = nfq.DataConfig(obs=["level"], action="valve", reward_fn=reward)
    columns = tank_log(60)
    log = read_log(columns, config, "continuous")
    moves = np.abs(np.diff(columns["valve"]))
    assert log.reward[1:] == pytest.approx(-columns["rain"][1:-1] * moves[:-1], abs=1e-4)
