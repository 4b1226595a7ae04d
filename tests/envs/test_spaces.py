import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from gymnasium import spaces as gs
from helpers import QUICK, train
from numpy.testing import assert_array_equal

from nfq import NfqError
from nfq.envs.action_spaces import Asked, describe_actions
from nfq.envs.describe import describe

BOX = gs.Box(-1, 1, (2,))


def described(observations=BOX, actions=BOX, levels=3, history=0):
    return describe(observations, describe_actions(actions, levels, Asked("discrete")), history)


@pytest.mark.parametrize(
    "space",
    [
        gs.Box(0, 255, (2, 3), np.uint8),
        gs.Box(-1, 1, ()),
        gs.Box(0, 1, (2,), bool),
        gs.Discrete(4, start=-2),
        gs.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-1, 7]]),
        gs.MultiBinary([2, 2]),
        gs.Dict({"a": gs.Box(0, 1, (1,)), "a_0": gs.Discrete(2)}),
        toy_envs.Nested.observation_space,
    ],
    ids=str,
)
def test_observations_are_encoded_as_gymnasium_flattens_them(space):
    spaces = described(space)
    space.seed(0)
    for obs in (space.sample() for _ in range(10)):
        assert_array_equal(spaces.first_state(spaces.raw(obs)[None])[0], gs.flatten(space, obs))


@pytest.mark.parametrize(
    ("space", "count"),
    [
        (gs.Discrete(3, start=-1), 3),
        (gs.MultiDiscrete([2, 3], start=[4, -1]), 6),
        (gs.MultiBinary(3), 8),
        (gs.Box(-0.3, 0.7, (2, 1)), 9),
        (gs.Box(0, 1, (1,), np.int32), 2),
    ],
    ids=str,
)
def test_every_action_is_one_that_the_space_accepts(space, count):
    spaces = described(actions=space)
    assert len(set(map(str, spaces.head.actions))) == len(spaces.head.actions) == count
    assert all(space.contains(spaces.head.decode(index)) for index in range(count))


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        ({"observations": gs.Text(5)}, "ObservationWrapper"),
        ({"observations": gs.Dict({"x": gs.Sequence(BOX)})}, "ObservationWrapper"),
        ({"observations": gs.Box(0, 255, (210, 160, 3), np.uint8)}, "obs_type=ram"),
        ({"observations": gs.Discrete(10**12)}, "ObservationWrapper"),
        ({"actions": gs.Box(-np.inf, np.inf, (1,))}, "finite bounds"),
        ({"actions": gs.Tuple([gs.Text(5)])}, "ActionWrapper"),
        ({"actions": gs.Discrete(10**12)}, "ActionWrapper"),
        ({"actions": gs.MultiBinary(10**6)}, "parts"),
        ({"actions": gs.Box(-1, 1, (17,))}, "env.levels"),
    ],
)
def test_other_spaces_are_refused_with_the_fix(given, fix):
    with pytest.raises(NfqError, match=fix):
        described(**given)


def test_history_holds_each_past_change_and_action():
    spaces = described(gs.Box(0, 9, (1,)), gs.Discrete(2), history=2)
    state = spaces.first_state(np.float32([[1]]))
    for action, obs in (0, 3), (1, 7), (0, 8):
        state = spaces.next_state(state, np.array([action]), np.float32([[obs]]))
    assert_array_equal(state, np.float32([[8, 1, 1, 0, 4, 0, 1]]), strict=True)


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Blackjack-v1", "Taxi-v4", "Pendulum-v1"])
def test_a_loaded_policy_plays_gymnasiums_tasks(env_id):
    policy, env = train(f"env.id={env_id}", *QUICK, "stop.iterations=2").policy(), gym.make(env_id)
    obs, _ = env.reset(seed=0)
    assert env.action_space.contains(policy.act(obs))
    assert_array_equal(policy.flatten(obs), gs.flatten(env.observation_space, obs))
    assert_array_equal(policy.act(obs), policy.actions[policy.q_values(obs).argmax()])


@pytest.mark.parametrize(
    ("obs", "message"),
    [([0, 0, 0], "has 4 values"), ([0, np.nan, 0, 0], "obs_1 is nan"), ("up", "Cannot read")],
)
def test_a_policy_refuses_a_bad_observation(cartpole, obs, message):
    with pytest.raises(NfqError, match=message):
        cartpole.policy().act(obs)
