import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import iterated
from numpy.testing import assert_allclose, assert_array_equal

from nfq import EnvConfig
from nfq.envs import paper
from nfq.envs.loading import load_task
from nfq.envs.native import NativeEnvs

ROW = np.zeros(1, int)
CLASSIC = ["CartPole-v1", "MountainCar-v0", "Acrobot-v1"]
PAPER = ["nfq/PoleBalancing-v0", "nfq/HillCar-v0", "nfq/CartPoleRegulator-v0"]


def batched(env_id, slots):
    task = load_task(EnvConfig(env_id))
    return NativeEnvs(task.dynamics, task.spaces.head, task.spaces.width, slots, task.time_limit)


@pytest.mark.parametrize("env_id", CLASSIC)
def test_a_batched_copy_matches_gymnasium_step_for_step(env_id):
    mine, theirs = batched(env_id, 1), gym.make(env_id)
    rng, endings = np.random.default_rng(0), set()
    for episode in range(6):
        theirs.reset(seed=episode), mine.reset(ROW, ROW)
        ended = late = False
        while not (ended or late):
            state = theirs.unwrapped.state  # it is copied, since chaos would magnify rounding
            mine.batch.states[0, [6, 7, 4, 5] if env_id == "Acrobot-v1" else slice(None)] = state
            # Odd episodes balance or swing up; even ones idle.
            push = state[-1] + 3 * state[-2] * (env_id == "CartPole-v1") > 0
            action = push * (theirs.action_space.n - 1) if episode % 2 else rng.integers(2)
            obs, reward, ended, late, _ = theirs.step(int(action))
            outcome = mine.step(ROW, np.array([action]))
            assert_allclose(outcome.raw[0], obs, atol=1e-5)
            assert [column[0] for column in outcome[1:4]] == [reward, ended, late]
        endings.add(ended)
    assert endings == {True, False}


@pytest.mark.parametrize("env_id", CLASSIC)
def test_a_batched_copy_starts_where_gymnasium_does(env_id):
    rows, env = np.arange(1000), gym.make(env_id)
    mine = batched(env_id, 1000).reset(rows, rows).raw
    theirs = [env.reset(seed=seed)[0] for seed in range(1000)]
    levels = [0, 25, 50, 75, 100]
    assert_allclose(np.percentile(mine, levels, 0), np.percentile(theirs, levels, 0), atol=0.015)


def test_a_changed_task_is_left_to_gymnasium():
    for config in {"kwargs": {"sutton_barto_reward": True}}, {"native": False}:
        assert load_task(EnvConfig("CartPole-v1", **config)).dynamics is None
    assert load_task(EnvConfig("CartPole-v1", {"max_episode_steps": 7})).time_limit == 7


@pytest.mark.parametrize("env_id", PAPER)
def test_the_papers_tasks_are_proper_environments(env_id):
    check_env(gym.make(env_id).unwrapped)
    envs = gym.make_vec(env_id, 3, max_episode_steps=4)
    envs.reset(seed=0)
    steps = [envs.step(np.ones(3, int)) for _ in range(5)]
    assert all(envs.observation_space.contains(step[0]) for step in steps)
    assert any((step[2] | step[3]).any() for step in steps)


def stepped(dynamics, state, action):
    state = np.array(state, float)
    return state, *dynamics.advance(state, [action], None, [0.5])


def test_the_papers_dynamics_worked_by_hand():
    # From rest, 50 N turns the pole at -0.1 * 50 / (2 / 3 - 0.1) rad/s^2, for 0.1 s.
    state, reward, _ = stepped(paper.PoleBalancing, [0, 0], 2)
    assert_allclose([*state, reward], [0, -0.5 / (2 / 3 - 0.1), 0])
    # The valley floor is flat, so 4 N gives nearly 4 m/s^2 for 0.05 s.
    found = [stepped(paper.HillCar, start, 1) for start in ([-0.5, 0], [0.69, 2], [-0.99, -2])]
    assert found[0][0][1] == pytest.approx(0.2, rel=0.02)
    assert [x[1:] for x in found] == [(-0.01, False), (0, True), (-1, True)]
    found = [stepped(paper.CartPoleRegulator, [x, 0, 0, 0], 1)[1:] for x in (0, 1, 2.5)]
    assert found == [(0, False), (-0.01, False), (-1, True)]


def test_the_pendulum_is_gymnasiums_from_its_seed_on():
    task, theirs = (
        load_task(EnvConfig("Pendulum-v1"), actions="continuous"),
        gym.make("Pendulum-v1"),
    )
    mine = NativeEnvs(task.dynamics, task.spaces.head, 3, 1, 200)
    assert_array_equal(mine.reset(ROW, np.array([7])).raw[0], theirs.reset(seed=7)[0])
    for action in np.random.default_rng(0).uniform(-1, 1, (200, 1, 1)).astype(np.float32):
        obs, reward, *flags, _ = theirs.step(task.spaces.head.decode(action[0]))
        outcome = mine.step(ROW, action)
        assert_allclose([*outcome.raw[0], outcome.reward[0]], [*obs, reward], atol=1e-5)
        assert [outcome.terminated[0], outcome.truncated[0]] == flags


def test_gymnasiums_own_arguments_reach_a_vector_environment():
    envs = gym.make_vec("nfq/HillCar-v0", 2, max_episode_steps=-1, render_mode=None)
    envs.reset(seed=0)
    assert not envs.step(np.ones(2, int))[3].any()
    with pytest.raises(ValueError, match="is not in"):
        envs.step(np.array([0, 2]))


def test_the_papers_method_keeps_its_hints_and_bounds_its_values():
    words = "preset=riedmiller", "stop.iterations=3", "fit.steps_per_target=20", "eval.every=0"
    trainer = iterated(*words, "buffer.capacity=150")
    rows, policy = trainer.fitter.buffer.rows, trainer.policy()
    assert policy.network.body.widths == (3, 5, 5, 1)
    assert (rows.obs[0, :100, 0] >= 0.7).all()
    assert_array_equal([rows.reward[0, :100], rows.discount[0, :100]], 0)
    values = np.array([policy.q_values(obs) for obs in rows.obs[0]])
    assert ((values > -1) & (values < 0)).all()
