"""Logs as other libraries and people write them."""

import gymnasium as gym
import numpy as np
import pytest

from nfq.data import describe


@pytest.mark.parametrize("name", ["level_next", "nextLevel", "level'", "Next Level"])
def test_a_successor_by_another_name(read, name):
    log = read(f"level,action,reward,{name}\n10,0,-1,12\n50,1,-2,47\n")
    assert (log.obs.tolist(), log.next_obs.tolist()) == ([[10], [50]], [[12], [47]])


@pytest.mark.parametrize("names", [("level", "new_level"), ("s", "sp"), ("obs_0", "new_obs_0")])
def test_what_may_be_a_successor_is_refused_by_name(read, refusal, names):
    text = "{},action,reward,{}\n10,0,-1,12\n50,1,-2,47\n".format(*names)
    assert repr(names[1]) in refusal(text)
    assert read(text, obs=list(names)).obs.tolist() == [[10, 12]]


def test_start_flags_mark_episodes(read):
    log = read("level,action,reward,episode_starts\n10,0,1,1\n11,1,1,0\n50,1,1,1\n51,0,1,0\n")
    assert (log.obs.tolist(), log.episode.tolist()) == ([[10], [50]], [0, 1])


def test_the_marks_take_any_name(read, refusal):
    text = "batch,s,action,reward,done,late\n1,1,0,1,1,0\n2,2,1,1,0,0\n2,3,1,1,0,1\n"
    assert "data.terminated=done" in refusal(text)
    log = read(text, terminated="done", truncated="late", episode="batch")
    assert log.obs_columns == ["s"]
    assert (log.terminated.tolist(), log.truncated.tolist()) == ([1, 0], [0, 1])


@pytest.mark.parametrize("form", ["[{} {}]", '"[{}, {}]"', '"({}, {})"', '"array([ {},\n {}])"'])
def test_vectors_in_cells(read, refusal, form):
    a, b, c = (form.format(*x) for x in [(0.1, "2."), (0.3, -1.5), ("4e-1", 1)])
    text = f"state,action,reward,next_state\n{a},0,-1,{b}\n{b},1,5,{c}\n"
    for settings in {}, {"obs": ["state"]}:
        log = read(text, **settings)
        assert log.obs_columns == ["state_0", "state_1"]
        np.testing.assert_allclose(log.next_obs, [[0.3, -1.5], [0.4, 1]])
    assert "not a vector of 2" in refusal(f"{text}[1 2 3],0,0,{c}\n")


def test_headers_that_are_missing_or_wrapped(read, refusal):
    assert "header is missing" in refusal("0.1,0,-1\n0.2,1,-1\n")
    text = 'Oven\n"Temp\n(C)",action,reward\n20,low,1\n21,high,0\n'
    assert read(text).obs_columns == ["Temp (C)"]
    assert "line 6" in refusal(f"{text}hot,low,1\n22,low,1\n")


@pytest.mark.parametrize("suffix", ["npz", "hdf5"])
def test_d4rls_names(read, suffix):
    rng = np.random.default_rng(0)
    arrays = {
        "observations": rng.random((400, 3)),
        "actions": rng.random((400, 2)),
        "rewards": np.arange(400.0),
        "terminals": np.arange(400) == 99,
        "timeouts": np.arange(400) == 199,
        "infos/qpos": rng.random((400, 5)),
        "metadata/version": np.array(2),
    }
    if suffix == "npz":
        np.savez("log.npz", **arrays, infos=np.array([{}]))
    else:
        with pytest.importorskip("h5py").File("log.hdf5", "w") as file:
            file.update(arrays)
    log = read(f"log.{suffix}")
    assert (log.obs.shape, log.action.shape) == ((398, 3), (398, 2))
    assert (log.terminated.sum(), log.episode[-1]) == (1, 2)
    assert {"infos/qpos", "metadata/version"} <= set(describe(log)["ignored_columns"])


@pytest.mark.filterwarnings("ignore::UserWarning:minari")  # for what its dataset leaves out
def test_minaris_labels_and_actuators(read, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    actions = np.random.default_rng(0).random((300, 2), np.float32)
    flags = {"terminations": [False] * 300, "truncations": [False] * 300}
    episode = minari.data_collector.EpisodeBuffer(
        id=0, observations=np.arange(301) % 3, actions=actions, rewards=[1.0] * 300, **flags
    )
    spaces = {
        "observation_space": gym.spaces.Discrete(3),
        "action_space": gym.spaces.Box(0, 1, (2,)),
    }
    minari.create_dataset_from_buffers("mixed-v0", [episode], **spaces)
    log = read("minari:mixed-v0")
    assert log.categories == {"obs": ["0", "1", "2"]}
    np.testing.assert_array_equal(log.action, actions)


def test_a_reward_fn_gets_any_column_and_the_previous_action(read, refusal):
    text = "episode,heat,price,action\n1,1,10,5\n1,2,20,7\n1,3,30,4\n1,4,40,\n2,5,50,9\n2,6,60,\n"

    def reward(obs, action, next_obs, terminated, previous_action):
        return obs["price"] + next_obs["Price"] / 10 + (action - previous_action) / 10

    log = read(text, obs=["heat"], reward_fn=reward)
    np.testing.assert_allclose(log.reward, [12, 23.2, 33.7, 56])
    assert log.obs_columns == ["heat"]
    assert "'cost'" in refusal(text, reward_fn=lambda obs, *_: obs["cost"])


@pytest.mark.parametrize("flag", ["terminals", "terminations", "terminated"])
def test_arrays_with_d4rls_names_keep_their_episodes_clock_and_conditions(read, flag):
    steps = np.arange(6.0)
    arrays = {"observations": steps[:, None], "actions": steps % 2, "rewards": steps}
    arrays |= {flag: steps % 2 == 1, "t": steps, "speed": steps}
    log = read(arrays, time="t", where={"speed": [0, 3]})
    assert log.obs_columns == ["observations_0", "speed"]
    assert log.terminated.tolist() == [0, 1, 0, 1]
    assert log.episode.tolist() == [0, 0, 1, 1]


def test_a_label_that_begins_like_a_vector_is_not_taken_for_one(refusal):
    text = "mode,action,reward\n(1) low,0,1\n(1) high,1,1\n(1) low,0,1\n"
    assert "data.categorical=[mode]" in refusal(text)
