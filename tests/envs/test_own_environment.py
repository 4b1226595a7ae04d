"""Environments as their owners really write them: wrapped, masked, one of a kind, or with slips."""

import json
import random
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import ONCE, QUICK, assert_same_checkpoint, iterated, toy, train
from numpy.testing import assert_allclose, assert_array_equal
from toy_envs import Counter, OneState, Toy

import nfq
from nfq.data import read_log
from nfq.spaces.enumerated import Enumerated

DOUBLED = "env.wrappers=[{_target_:toy_envs.Weighted,weights:[1.5,0.5]}]"
SHORT = "fit.gamma=0.5", "stop.iterations=3", "eval.every=0", "eval.episodes=1"


def best_return(result):
    return result.summary["seeds"][0]["best_return"]


def test_wrappers_apply_in_order_with_their_arguments():
    clip = "{_target_:gymnasium.wrappers.ClipReward,max_reward:1.25}"
    double = DOUBLED.removeprefix("env.wrappers=[").removesuffix("]")
    for first, second, total in (clip, double, 10), (double, clip, 6.25):
        assert (
            best_return(train(toy("OneState"), *ONCE, f"env.wrappers=[{first},{second}]")) == total
        )


def test_a_wrappers_argument_may_be_any_object():
    func = "{_target_:hydra.utils.get_method,path:operator.neg}"
    wrappers = f"env.wrappers=[{{_target_:gymnasium.wrappers.TransformReward,func:{func}}}]"
    assert best_return(train(toy("OneState"), *ONCE, wrappers)) == -5


def test_wrappers_hold_in_workers_resume_eval_and_collect(cli):
    train(toy("OneState"), *ONCE, DOUBLED, "collect.workers=2", "run_dir=run")
    assert best_return(nfq.resume("run", {"stop.iterations": 2})) == 10
    assert json.loads(cli("eval", "run", "--json", "--episodes", 1))["mean_return"] == 10
    cli("collect", "toy_envs:OneState-v0", "--policy", "run", "--steps", 5, "--out", "log.npz")
    assert read_log("log.npz").reward.sum() == 10


def test_a_wrapped_task_is_recorded_and_is_not_stepped_by_its_batched_copy(cli):
    run = train(*ONCE, DOUBLED).run_dir
    assert "3 steps, return 6" in cli("record", run, "--out", "it.gif", "--steps", 3)


@pytest.mark.parametrize(
    ("wrappers", "message"),
    [
        ("[no_such.Wrapper]", "Cannot load the wrapper 'no_such.Wrapper'"),
        ("[{weights:[1]}]", "_target_"),
        ("[toy_envs.Weighted]", "Wrapper 1 in the list failed.*weights"),
        ("[builtins.repr]", "must return a gymnasium.Env"),
    ],
)
def test_a_bad_wrapper_is_named(wrappers, message):
    with pytest.raises(nfq.NfqError, match=message):
        train(f"env.wrappers={wrappers}")


@pytest.mark.parametrize("workers", [0, 2])
def test_the_threshold_is_for_the_return_beneath_the_wrappers(cli, workers):
    words = (
        "env.id=MountainCar-v0",
        *ONCE,
        "env.wrappers=[{_target_:toy_envs.Weighted,weights:[0.1]}]",
    )
    result = train(*words, f"collect.workers={workers}")
    assert (result.solved, best_return(result)) == (False, pytest.approx(-20))
    assert "-200, is below" in cli("eval", result.run_dir, "--episodes", 1)


def test_an_env_fns_wrappers_do_not_move_the_threshold_but_stop_reward_does():
    def make():
        env = gym.make(gym.envs.registration.EnvSpec("It-v0", OneState, np.float32(4), False, 5))
        return gym.wrappers.TransformReward(env, lambda reward: -reward)

    result = train(*ONCE, env_fn=make)
    assert (result.solved, result.summary["threshold"], best_return(result)) == (True, 4, -5)
    assert not train(*ONCE, "stop.reward=4", env_fn=make).solved


@pytest.mark.parametrize(
    ("change", "total"),
    [
        ("eval.env.kwargs.reward=3", 30),
        ("eval.env.wrappers=[]", 5),
        ("eval.env={id:'toy_envs:Counter-v0'}", 6),
    ],
)
def test_evaluation_may_have_its_own_environment(cli, change, total):
    words = toy("OneState"), "env.kwargs.reward=1", *ONCE, DOUBLED, change, "fit.n_step=1"
    assert (iterated(*words).fitter.buffer.of_seed(0).reward == 2).all()
    run = train(*words).run_dir
    assert best_return(nfq.resume(run, {"stop.iterations": 2})) == total
    assert json.loads(cli("eval", run, "--json", "--episodes", 1))["mean_return"] == total
    with pytest.raises(nfq.NfqError, match="cannot change"):
        nfq.resume(run, {"eval.env.kwargs": {"reward": 9}})


def test_an_evaluation_environment_must_fit_the_policy():
    with pytest.raises(nfq.NfqError, match=r"eval\.env has the observation columns"):
        train("eval.env.id=Acrobot-v1")


class Rig(Counter):
    """All instances drive one plant, through a port that may be locked."""

    count: ClassVar = np.zeros(1)
    opened = 0

    def __init__(self, locked):
        if locked and Rig.opened:
            raise OSError("the port is busy")
        Rig.opened += 1

    def close(self):
        Rig.opened -= 1


gym.register("Rig-v0", Rig, max_episode_steps=7)


@pytest.mark.parametrize("locked", [True, False])
def test_a_rig_needs_env_single(locked):
    words = "env.id=Rig-v0", f"env.kwargs.locked={locked}", *QUICK, "stop.iterations=3"
    with pytest.raises(nfq.NfqError, match=r"env\.single=true"):
        train(*words, "collect.workers=0")
    if not locked:
        with pytest.raises(nfq.NfqError, match=r"env\.single=true"):
            train(*words, "collect.workers=1")
    for evaluation in "eval.env.wrappers=null", "eval.env.wrappers=[gymnasium.Wrapper]":
        rows = iterated(
            *words, "env.single=true", "fit.n_step=1", evaluation
        ).fitter.buffer.of_seed(0)
        assert_array_equal(rows.next_obs, rows.obs + 1)
    run = train(*words, "env.single=true").run_dir
    assert best_return(nfq.resume(run, {"stop.iterations": 4})) == 7
    assert Rig.opened == 0


def test_a_rig_is_tuned_one_seed_at_a_time(cli):
    words = "env.id=Rig-v0", "env.kwargs.locked=true", "env.single=true", "num_seeds=1", *ONCE
    own = "tune.trials=2", "tune.confirm_seeds=2"
    assert "On 2 fresh seeds" in cli("tune", *words, "eval.every=1", *own)


def test_a_shorter_time_limit_solves_nothing():
    result = train("env.id=MountainCar-v0", "env.kwargs.max_episode_steps=50", *ONCE)
    assert (result.solved, result.summary["threshold"]) == (False, None)


def test_evaluation_lets_a_rig_finish_long_episodes():
    words = toy("Endless"), "env.kwargs.max_episode_steps=100", "env.single=true", *QUICK
    assert iterated(*words, "stop.iterations=5").fitter.buffer.of_seed(0).next_obs.max() == 100


def test_global_randomness_repeats_resumes_and_leaves_the_callers_alone():
    words = toy("Careless"), *QUICK, "collect.steps=44", "eval.every=1"
    for module in random, np.random:
        module.seed(1)
    train(*words, "stop.iterations=4", "run_dir=whole")
    assert (random.random(), np.random.rand()) == (
        random.Random(1).random(),
        np.random.RandomState(1).rand(),
    )
    train(*words, "stop.iterations=2", "run_dir=parts", "collect.workers=2")
    nfq.resume("parts", {"stop.iterations": 4, "collect.workers": 0})
    assert_same_checkpoint("whole", "parts")
    rewards = iterated(*words, "fit.n_step=1", "stop.iterations=1").fitter.buffer.of_seed(0).reward
    assert len(set(rewards)) == 44


class Pumps(Toy):
    """The first pump pays most, and must stay off."""

    def __init__(self, speeds, form):
        self.action_space = spaces.MultiDiscrete([2, speeds])
        self.mask = form([np.int8([1, 0]), np.ones(speeds, np.int8)])

    def info(self):
        return {"action_mask": self.mask}

    def outcome(self, action):
        return 5.0 * action[0] + action[1], True


@pytest.mark.parametrize("speeds", [2, 3])
@pytest.mark.parametrize("form", [np.concatenate, list, tuple])
@pytest.mark.learns
def test_a_mask_for_each_dimension(speeds, form):
    result = train(*SHORT, env_fn=lambda: Pumps(speeds, form))
    assert best_return(result) == speeds - 1
    assert result.policy().act([0], Pumps(speeds, form).mask).tolist() == [0, speeds - 1]


@pytest.mark.parametrize("mask", [[[1, 0], [1, 1]], [1, 1, 0, 0]])
def test_an_ambiguous_mask_is_refused(mask):
    with pytest.raises(nfq.NfqError, match="ambiguous"):
        Enumerated([[0, 0], [0, 1], [1, 0], [1, 1]]).read_mask(np.array(mask))


@pytest.mark.learns
def test_a_mask_may_be_a_method():
    class Gate(Toy):
        action_space = spaces.Discrete(3)

        def action_masks(self):
            return [True, True, False]

        def outcome(self, action):
            return [0.0, 1.0, 5.0][action], True

    assert best_return(train(*SHORT, env_fn=lambda: gym.Wrapper(Gate()))) == 1

    def with_other_actions():
        return gym.wrappers.TransformAction(Gate(), lambda x: x + 1, spaces.Discrete(2))

    assert best_return(train(*SHORT, env_fn=with_other_actions)) == 5

    log = {"x": [0] * 40, "action": [0, 1] * 20, "reward": [0, 1] * 20, "terminated": [1] * 40}
    log |= {f"action_mask_{action}": [action < 2] * 40 for action in range(3)}
    for env_fn in None, Gate:
        policy = train(*SHORT, dataset=log, env_fn=env_fn).policy()
        assert [policy.act([0], mask) for mask in ([1, 1, 0], [1, 0, 1])] == [1, 0]
    with pytest.raises(nfq.NfqError, match="has masks for the actions"):
        train(dataset=log | {"action": ["open", "shut"] * 20})


@pytest.mark.parametrize("suffix", ["csv", "npz"])
@pytest.mark.learns
def test_masks_are_logged_and_honoured(cli, suffix):
    cli("collect", "toy_envs:Masked-v0", "--steps", 800, "--out", f"log.{suffix}")
    words = f"data.path=log.{suffix}", "fit.gamma=0.5", "data.support=0", "stop.iterations=6"
    result = train(*words, "eval.every=0")
    even, odd = (5 + 0.5 * 1) / 0.75, (1 + 0.5 * 5) / 0.75
    assert_allclose(result.policy().q_values([0]), np.array([0, 1, 5]) + 0.5 * odd, rtol=0.04)
    score = json.loads(cli("score", result.run_dir, f"log.{suffix}", "--json"))
    assert score["estimate"] == pytest.approx(even, rel=0.03)


def test_a_logs_masks_follow_its_rows():
    log = {"x": [0, 1, 2], "action": [-1, 1, 1], "reward": [0, 0, 0], "action_mask_-1": [1, 0, 1]}
    assert read_log(log).masks["-1"].tolist() == [[True, False], [False, True]]
    with pytest.raises(nfq.NfqError, match=r"Transition 2 .* its mask bars"):
        train(dataset=log | {"action_mask_1": [1, 0, 1]})


@pytest.mark.parametrize(
    ("space", "best"),
    [
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=1)]), (1, 3)),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3)), {"a": 1, "b": 2}),
    ],
)
@pytest.mark.learns
def test_a_tuple_or_dict_of_actions(space, best):
    class Vent(Toy):
        action_space = space

        def outcome(self, action):
            return float(sum(action.values() if isinstance(action, dict) else action)), True

    assert train(*SHORT, env_fn=Vent).policy().act([0]) == best


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (([0], 1.0, False, {}), "4 values"),
        (None, "return statement"),
        (([0], None, False, False, {}), "reward must be one number, but is None"),
        (([0], np.ones(2), False, False, {}), "parts of a vector"),
        (([0], [1.0], False, False, {}), r"reward must be one number, but is \[1.0\]"),
        (([0], 1.0, False, False, None), "info must be a dict"),
        (([0], 1.0, [False], False, {}), "terminated must be True or False"),
        (([0], 1.0, False, "no", {}), "truncated must be True or False"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: gym.wrappers.TimeLimit(env, 5)])
def test_a_slip_in_step_is_named(result, message, wrap):
    class Slip(Toy):
        def step(self, action):
            return result

    with pytest.raises(nfq.NfqError, match=message):
        train(*ONCE, env_fn=lambda: wrap(Slip()))


class NoSeed(Toy):
    def reset(self):
        return [0]


@pytest.mark.parametrize(
    ("env_fn", "message"),
    [
        (gym.make("Acrobot-v1"), "must be a function"),
        (lambda: gym.make_vec("Acrobot-v1", 2), "a single one"),
        (lambda: None, "must return a gymnasium.Env"),
        (NoSeed, r"reset\(self, \*, seed=None, options=None\)"),
    ],
)
def test_a_slip_in_env_fn_is_named(env_fn, message):
    with pytest.raises(nfq.NfqError, match=message):
        train(env_fn=env_fn)
