"""A user's program, written against the manual of the first release. It is never edited."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import nfq
from nfq.data import Log, check_writable, describe, read_log, write_log


class Gate(gym.Env):
    """Shows a side, and pays `prize` for choosing it. Each episode has five steps."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, prize=1.0, size=(1, 1)):
        assert size == (1, 1)
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show(), {}

    def show(self):
        self.side = int(self.np_random.integers(2))
        return np.float32([self.side])

    def step(self, action):
        reward, self.steps = self.prize * (action == self.side), self.steps + 1
        return self.show(), reward, False, self.steps == 5, {}


gym.register("UsersGate-v0", Gate, max_episode_steps=5)


def test_every_key_of_the_release():
    config = nfq.Config(
        env=nfq.EnvConfig("UsersGate-v0", {"prize": 2, "size": (1, 1)}, 5, 0, True),
        net=nfq.NetConfig([16], "relu", 0.5, False),
        optimizer=nfq.OptimizerConfig("adam", 0.01, 0.01),
        fit=nfq.FitConfig(20, 10, 32, 0.5, "auto", True, 1, 2, 0.9, 1000, 0.5, 1, 0, False),
        collect=nfq.CollectConfig(100, 2, 0.5, 100, 2, 8, 0, 30),
        buffer=nfq.BufferConfig(1000),
        eval=nfq.EvalConfig(1, 4, 100),
        stop=nfq.StopConfig(300, None, 5, False, 9.5),
        data=nfq.DataConfig(None, None, "action", "reward", None, None, None, None, 0, 0.1, 0.3),
        seed=3,
        num_seeds=2,
        device="cpu",
        threads=1,
        run_dir="gate",
        init_from=None,
        checkpoint_seconds=10,
        profile=False,
    )
    result = nfq.train(config, verbose=False)
    assert isinstance(result, nfq.Result)
    assert (result.solved, result.run_dir) == (True, Path("gate"))
    assert result.summary.keys() >= {"format", "engine", "threads", "iterations", "threshold"}
    for seed in result.summary["seeds"]:
        assert (seed["steps"], seed["best_return"], seed["last_return"]) == (300, 10, 10)
        assert seed["solved_at"] <= 300
        assert not seed["diverged"]

    policy = nfq.load_policy("gate", seed=4, which="last")
    assert isinstance(policy, nfq.Policy)
    policy.reset()
    assert (policy.actions, policy.act([0]), policy.act([1])) == ([0, 1], 0, 1)
    assert policy.act([1], action_mask=np.int8([1, 0])) == 0
    policy.took(1)
    assert policy.q_values([1]) == pytest.approx([2, 4], abs=0.3)
    assert policy.flatten([1]).tolist() == [1]
    assert nfq.load_policy("gate/seed_3/best.npz").act([1]) == result.policy(3, "best").act([1])
    assert nfq.resume("gate", {"stop.steps": 400}).summary["iterations"] == 4


def test_a_loop_of_ones_own():
    config = nfq.load_config("fit.gamma=0.5", "stop.iterations=2", "net=small", "optimizer=adam")
    config.collect.steps = 200
    with nfq.Trainer(config, Gate, None) as trainer:
        while not trainer.finished:
            (metrics,) = trainer.iterate()
        policy = trainer.policy(seed=0, which="last")
    assert (metrics["seed"], metrics["step"], metrics["eval/mean_reward"]) == (0, 400, 5)
    assert [policy.act([side]) for side in (0, 1)] == [0, 1]
    with pytest.raises(nfq.NfqError):
        nfq.load_config("fit.k=0")


def test_logs_from_python():
    side, action = np.random.default_rng(0).integers(2, size=(2, 300))
    columns = {"episode": np.arange(300) // 10, "side": side, "action": action}
    check_writable("log.csv", rows=300)
    write_log("log.csv", columns | {"reward": np.zeros(300)})

    def reward(obs, action, next_obs, terminated):
        return obs["side"] == action

    log = read_log("log.csv", nfq.DataConfig(reward_fn=reward))
    assert isinstance(log, Log)
    assert describe(log)["transitions"] == len(log.reward) == 270
    config = nfq.Config(fit={"gamma": 0.5}, stop={"iterations": 3}, data={"reward_fn": reward})
    result = nfq.train(config, dataset=columns)
    assert result.policy().act({"side": 1}) == 1
    assert result.summary["seeds"][0]["best_estimate"] == pytest.approx(2, rel=0.1)


def test_the_commands(cli):
    Path("mine.yaml").write_text("fit: {gamma: 0.5}\nenv:\n  id: UsersGate-v0\n")
    words = "preset=mine.yaml", "env.kwargs={prize: 3}", "net.hidden=[8, 8]", "stop.steps=1e3"
    cli("train", *words, "run_dir=Données (1)/a=b")
    cli("resume", "Données (1)/a=b", "stop.iterations=5")
    run = "Données (1)/a=b", "--last", "--policy-seed", 0
    played = json.loads(cli("eval", *run, "--episodes", 3, "--seed", 1, "--json"))
    assert (played["mean_return"], played["returns"]) == (15, [15] * 3)
    cli("collect", "UsersGate-v0", "--steps", 200, "--out", "log.csv", "--policy", run[0])
    assert json.loads(cli("data", "log.csv", "data.obs=[obs_0]", "--json"))["reward_sum"] == 600
    score = json.loads(cli("score", run[0], "log.csv", "--json"))
    assert score["estimate"] == pytest.approx(6, rel=0.05)
    assert score.keys() >= {"interval", "log_return", "coverage", "warnings"}
    cli("export", *run, "--out", "policy.h", "--prefix", "gate")
    assert "gate_action_index" in Path("policy.h").read_text()
