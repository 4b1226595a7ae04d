"""Observations that hold images beside other readings."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import space_envs
from gymnasium.spaces import Box
from helpers import ONCE, QUICK, assert_same_checkpoint, config_of, iterated, train
from numpy.testing import assert_allclose, assert_array_equal

import nfq
from nfq.engines.fitter import Fitter
from nfq.envs.describe import describe
from nfq.networks.network import forward
from nfq.spaces.enumerated import Enumerated

SENSORS = "env.id=space_envs:Sensors-v0", "net=cnn"
STACKED = "env.wrappers=[{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:2}]"
VARIANTS = [[], ["env.history=2"], ["env.kwargs.depth=true"], [STACKED], ["net.conv=strips"]]


def test_the_images_become_channels_and_the_readings_follow():
    policy = iterated(*SENSORS, *ONCE, "env.kwargs.depth=true").policy()
    obs, _ = space_envs.Sensors(depth=True).reset(seed=0)
    picture = np.zeros((9, 10, 4), np.float32)
    picture[:8, :, 0], picture[:, :9, 1:] = obs["depth"], obs["image"]
    readings = [*obs["pressure"], *np.eye(3)[obs["valve"]]]
    assert_array_equal(policy.flatten(obs), np.float32([*picture.ravel(), *readings]))
    batch = {name: np.stack([value] * 3) for name, value in obs.items()}
    assert policy.predict(batch)[0].tolist() == [policy.act(obs)] * 3


def test_pixels_stay_bytes_in_the_buffer_and_readings_lose_nothing(monkeypatch):
    added, add = [], Fitter.add
    monkeypatch.setattr(Fitter, "add", lambda *given: (added.append(given[2]), add(*given)))
    buffer = iterated(*SENSORS, *ONCE, "env.history=1", "fit.n_step=1").fitter.buffer
    assert (buffer.frames.dtype, buffer.frames.shape[2]) == (np.uint8, 244 + 4 * 4)
    for held, collected in zip(buffer.take(np.arange(1), np.arange(40)), *added, strict=True):
        assert_array_equal(held, collected)


@pytest.mark.parametrize("words", VARIANTS, ids=str)
def test_the_engines_follow_the_reference(words):
    found = []
    for engine in "reference", "fused", "compiled":
        settings = "optimizer=sgd", "optimizer.lr=1e-3", "num_seeds=2", f"fit.engine={engine}"
        with nfq.Trainer(config_of(*SENSORS, *ONCE, *words, *settings)) as trainer:
            start = trainer.progress.last.weights.copy()
            trainer.iterate()
        found.append(trainer.progress.last.weights - start)
    assert_allclose(found[1:], [found[0]] * 2, atol=2e-3 * np.abs(found[0]).max())

    fitter, params = trainer.fitter, trainer.progress.last
    rows = fitter.buffer.take(np.arange(2), np.arange(40))
    obs, mask = np.concatenate(rows.obs), np.concatenate(rows.mask)
    actions = fitter.greedy(params, 40)(np.arange(len(obs)), obs, mask)
    assert_array_equal(actions, forward(fitter.network, params, rows.obs).argmax(2).ravel())


@pytest.mark.parametrize(
    "words",
    [["env.history=1"], ["env.kwargs.actions=mixed"], ["env.kwargs.actions=boxes"]],
    ids=str,
)
def test_workers_resuming_and_the_commands(words, cli):
    words = *SENSORS, *QUICK, *words, "eval.every=1"
    policy = train(*words, "stop.iterations=2", "run_dir=whole").policy()
    train(*words, "stop.iterations=1", "collect.workers=1", "run_dir=halves")
    nfq.resume("halves", {"stop.iterations": 2})
    assert_same_checkpoint("whole", "halves")
    cli("eval", "whole", "--episodes", 1)
    cli("collect", "space_envs:Sensors-v0", "--policy", "whole", "--steps", 3, "--out", "log.npz")
    cli("export", "whole", "--out", "policy.onnx")
    obs, _ = gym.make("space_envs:Sensors-v0").reset(seed=0)
    session = onnxruntime.InferenceSession("policy.onnx")
    (found,) = session.run(["action"], {"obs": policy.flatten(obs)[None]})[0]
    form, action = getattr(policy.spaces.head, "form", None), policy.act(obs)
    assert_allclose(found, form.flatten(action) if form else action, atol=1e-2)


def test_a_stack_of_colour_frames_is_one_image():
    words = "env.id=pixel_tasks:Catch-v0", "env.kwargs.layout=last", "net=cnn", STACKED, *ONCE
    frames = iterated(*words).fitter.network.frames
    assert (frames.stack, frames.channels_first) == (2, False)


def test_a_stack_of_many_readings_is_no_camera():
    parts = {"image": Box(0, 255, (8, 9, 9), np.uint8), "speeds": Box(-1, 1, (8, 10))}
    spaces = describe(gym.spaces.Dict(parts), Enumerated([0]), 0, "always", is_stacked=True)
    assert (len(spaces.cameras), spaces.readings.width) == (1, 80)


def test_a_bad_reading_beside_an_image_is_named():
    policy = iterated(*SENSORS, *ONCE).policy()
    obs, _ = space_envs.Sensors().reset(seed=0)
    with pytest.raises(nfq.NfqError, match="obs_pressure_0 is nan"):
        policy.act(obs | {"pressure": [np.nan]})
    with pytest.raises(nfq.NfqError, match=r"shape \(9, 9, 3\)"):
        policy.act(obs | {"image": obs["image"][1:]})


@pytest.mark.learns
def test_it_learns_what_needs_both_the_picture_and_a_reading():
    policy = iterated(*SENSORS, "stop.steps=2000", "fit.gamma=0", "fit.n_step=1").policy()
    env = space_envs.Sensors()
    right = [env.pay(policy.act(env.reset(seed=seed)[0])) for seed in range(100)]
    assert np.mean(right) > 0.85
