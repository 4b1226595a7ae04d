"""Whole episodes in compiled code, and the user's own step function."""

import json
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import ONCE, QUICK, assert_same_checkpoint, config_of, finish, iterated, start, train
from numpy.testing import assert_array_equal

import nfq
from nfq.engines.compiled.acting import CompiledGreedy
from nfq.rollout import compiled_stepper
from nfq.rollout.exploration import Exploration


class Drift(nfq.CompiledEnv):
    """State: a position, and the unseen count of steps. It ends beyond 3."""

    observation_space = gym.spaces.Box(-10, 10, (1,))
    action_space = gym.spaces.Box(-1, 3, (1,))
    chances = 1

    def __init__(self, noise=0.0, slip=0):
        self.parameters = noise, slip

    def start(self):
        return self.np_random.uniform(-1, 1), 0

    @staticmethod
    def advance(state, action, parameters, chance):
        state[0] += 0.3 * (action[0] - 1) + parameters[0] * (chance[0] - 0.5)
        state[1] += 1
        if state[1] == 3 and parameters[1] == 1:
            state[0] = np.nan
        if state[1] == 3 and parameters[1] == 2:
            state[2] = 0
        return -abs(state[0]), abs(state[0]) > 3


class Halved(Drift):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward / 2, *rest


class Untyped(Drift):
    @staticmethod
    def advance(state, action, parameters, chance):
        return float(sorted({"a": object()})[0] == "a"), False


gym.register("Drift-v0", Drift, max_episode_steps=15)
DRIFT = "env.id=Drift-v0"


def assert_same_run(one, other):
    for mine, theirs in zip(one.fitter.buffer.ring(), other.fitter.buffer.ring(), strict=True):
        assert_array_equal(mine, theirs)
    for name in "last_score", "last_length", "eval_steps":
        assert_array_equal(getattr(one.progress, name), getattr(other.progress, name))


@pytest.mark.parametrize(
    "words",
    [
        ["num_seeds=3", "threads=2", "collect.num_envs=3"],
        ["env.id=nfq/PoleBalancing-v0", "env.history=2", "eval.episodes=70"],
        ["env.id=Pendulum-v1", "collect.num_envs=50"],
        ["env.id=Pendulum-v1", "actions=continuous", "env.history=3", "collect.random_steps=40"],
        [DRIFT, "env.kwargs={noise:1,max_episode_steps:-1}", "eval.max_steps=9", "num_seeds=2"],
    ],
)
def test_whole_episodes_give_what_single_steps_do(words, monkeypatch):
    words = *QUICK, *words, "stop.iterations=4", "eval.every=1"
    monkeypatch.setattr(compiled_stepper, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(compiled_stepper, "WORK_PER_CALL", 10**7)  # so that runs are cut short too
    whole = iterated(*words)
    assert isinstance(whole.source.envs.collector.stepper, compiled_stepper.CompiledStepper)
    assert isinstance(whole.fitter.greedy(whole.progress.last, 1), CompiledGreedy)
    for name in "play", "record":
        monkeypatch.delattr(compiled_stepper.CompiledStepper, name)
    assert_same_run(whole, iterated(*words))


@pytest.mark.parametrize("actions", ["discrete", "continuous"])
def test_compiled_episodes_know_which_actions_explored(actions):
    words = "env.id=Pendulum-v1", f"actions={actions}", "collect.num_envs=1", "collect.steps=150"
    with nfq.Trainer(config_of(*words, "collect.max_epsilon=0.2")) as trainer:
        greedy = trainer.fitter.greedy(trainer.progress.last, 1)
        assert isinstance(greedy, CompiledGreedy)
        exploring = [Exploration(0.5 if actions == "discrete" else 0.2, 1)]
        rows, follows, *_ = trainer.source.envs.collector.collect(
            np.array([0]), greedy, 0, exploring
        )
    best = greedy(np.zeros(150, int), rows.obs[0], rows.mask[0])
    # A continuous action counts as the best within 0.15 of the range, which is 2.
    is_best = np.abs(rows.action[0] - best).ravel() < 0.3
    assert 0.3 < is_best.mean() < 0.8
    assert_array_equal(follows[0, :-1], is_best[1:])


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("actions", ["discrete", "continuous"])
def test_a_users_function_gives_the_same_compiled_and_in_gymnasium(actions):
    check_env(gym.make("Drift-v0").unwrapped)
    words = DRIFT, "env.kwargs.noise=1", *QUICK, f"actions={actions}"
    words += "stop.iterations=4", "eval.every=1"
    compiled, plain = iterated(*words), iterated(*words, "env.native=false")
    assert compiled.source.envs.stepping == "batched" != plain.source.envs.stepping
    assert_same_run(compiled, plain)


def test_a_noisy_function_resumes_exactly():
    words = DRIFT, "env.kwargs.noise=1", *QUICK
    train(*words, "stop.iterations=4", "run_dir=whole")
    train(*words, "stop.iterations=2", "run_dir=parts")
    nfq.resume("parts", {"stop.iterations": 4})
    assert_same_checkpoint("whole", "parts")


def test_what_changes_the_function_is_left_to_gymnasium():
    assert iterated(*ONCE, env_fn=Drift).source.envs.stepping == "batched"
    for make in Halved, lambda: gym.wrappers.ClipReward(Drift(), -1, 0):
        assert iterated(*ONCE, "eval.every=0", env_fn=make).source.envs.stepping != "batched"


def test_slips_are_named(cli):
    message = cli("train", DRIFT, "env.kwargs.slip=1", status=1)
    assert "At step 9 of seed 0 (step 3 of its episode)" in message and "nan" in message
    assert "IndexError" in cli("train", DRIFT, "env.kwargs.slip=2", status=1)
    with pytest.raises(nfq.NfqError, match=r"cannot compile Untyped\.advance"):
        iterated(*ONCE, env_fn=Untyped)


def test_workers_draw_the_same_chances():
    words = "env.id=release_envs:Draught-v0", *QUICK, "stop.iterations=2", "eval.every=1"
    assert_same_run(iterated(*words), iterated(*words, "collect.workers=2"))


PRIZE = 1.0


class Prize(nfq.CompiledEnv):
    """Pays for the pump, and ten times as much for the fan."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Dict(pump=gym.spaces.Discrete(2), fan=gym.spaces.Discrete(2, start=3))

    def start(self):
        return [0]

    @staticmethod
    def advance(state, action, parameters, chance):
        return PRIZE * (action[0] + 10 * action[1]), True


gym.register("Prize-v0", Prize)


def test_each_run_reads_the_globals_anew(monkeypatch):
    for prize in 1.0, 7.0:
        monkeypatch.setitem(globals(), "PRIZE", prize)
        rewards = iterated(*ONCE, env_fn=Prize).fitter.buffer.of_seed(0).reward
        assert set(rewards) == {prize * x for x in (30, 31, 40, 41)}


def test_dict_actions_mean_the_same_in_gymnasium(cli):
    action = train("env.id=Prize-v0", *ONCE, "run_dir=run").policy().act([0])
    played = json.loads(cli("eval", "run", "--episodes=1", "--json"))
    assert played["mean_return"] == action["pump"] + 10 * action["fan"]
    env = Prize()
    env.reset()
    assert env.step({"fan": 4, "pump": 0})[1] == 40


SLOW = """
import gymnasium as gym, nfq

class Slow(nfq.CompiledEnv):
    observation_space = action_space = gym.spaces.Box(0, 1, (1,))

    def start(self):
        return [0.5, 0]

    @staticmethod
    def advance(state, action, parameters, chance):
        state[1] += 1
        if state[1] == 30:
            print("stalling")
        turns = 0
        while state[1] >= 30 and turns != TURNS:
            state[0] = 3.9 * state[0] * (1 - state[0])
            turns += 1
        return 0.0, False

gym.register("Slow-v0", Slow, max_episode_steps=10**6)
"""


@pytest.mark.parametrize("turns", [10**7, -1], ids=["slow", "endless"])
def test_ctrl_c_does_not_wait_for_a_users_step(turns):
    Path("slow.py").write_text(SLOW.replace("TURNS", str(turns)))
    words = "env.id=slow:Slow-v0", "fit.k=1", "collect.steps=40000", "eval.every=0", "run_dir=run"
    process = start("train", *words, "collect.num_envs=1")
    while process.stdout.readline() not in ("stalling\n", ""):
        pass
    time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    status, _, err = finish(process)  # the steps that are left would outlast it
    assert status == 130
    assert "The run is saved" in err
    assert Path("run/checkpoint.npz").exists()
