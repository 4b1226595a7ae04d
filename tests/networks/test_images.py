"""Images: the convolutions, the frames in the buffer, and their files."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import ONCE, QUICK, assert_same_checkpoint, config_of, iterated, toy, train
from measure import gymnasium_return
from numpy.testing import assert_allclose, assert_array_equal

import nfq
from nfq.engines.fitter import Fitter
from nfq.envs.making import env_maker
from nfq.networks.convolutional import Convolution, Frames, strips
from nfq.networks.network import forward
from nfq.replay.frames import FrameBuffer, Packing
from nfq.replay.rows import Rows, empty_rows

CATCH = "env.id=pixel_tasks:Catch-v0", "net=cnn"
STATIC = "env.id=pixel_tasks:Static-v0", "net=cnn", "env.history=2"


@pytest.mark.learns
@pytest.mark.parametrize("conv", ["auto", "strips"])
def test_it_learns_to_catch(conv):
    words = f"net.conv={conv}", "env.kwargs.layout=last", "stop.steps=12000", "eval.every=0"
    policy = iterated(CATCH[0], *words).policy(which="last")
    assert gymnasium_return(policy, gym.make("pixel_tasks:Catch-v0", layout="last")) >= 0.9


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((84, 84), (84, 84, 1, True)),
        ((3, 64, 48), (64, 48, 3, True)),
        ((48, 64, 3), (48, 64, 3, False)),
        ((10, 10, 10), (10, 10, 10, False)),
        ((5, 5, 12), (5, 5, 12, False)),
        ((12, 5, 5), (5, 5, 12, True)),
    ],
)
def test_the_channels_are_found(shape, expected):
    frames = Frames.of(shape, 2)
    assert frames[1:] == expected
    stack = np.arange(2 * np.prod(shape)).reshape(2, *shape)
    planes = np.moveaxis(stack, -1, 1) if not frames.channels_first else stack
    maps = frames.as_maps(stack.reshape(1, -1))[0]
    assert_array_equal(np.moveaxis(maps, -1, 0), planes.reshape(-1, *expected[:2]))


@pytest.mark.parametrize("case", range(30))
def test_a_convolution_is_its_definition_and_sees_every_pixel(case):
    rng = np.random.default_rng(case)
    height, width, channels, kernel = rng.integers(1, [14, 14, 4, 5]).tolist()
    stride = kernel if case % 2 else int(rng.integers(1, kernel + 1))
    convolution = Convolution((height, width, channels), 2, kernel, stride)
    kernels, bias = rng.normal(size=convolution.kernels), rng.normal(size=2)
    maps = rng.normal(size=(3, channels, height, width)).transpose(0, 2, 3, 1)
    expected, seen = np.zeros((3, *convolution.outputs)), np.zeros((height, width), bool)
    for row, column in np.ndindex(*convolution.outputs[:2]):
        place = tuple(slice(stride * at, stride * at + kernel) for at in (row, column))
        window, seen[place] = maps[:, *place], True
        inside = kernels[:, :, : window.shape[1], : window.shape[2]]
        expected[:, row, column] = np.einsum("nhwc,fchw->nf", window, inside) + bias
    assert seen.all()
    assert_allclose(convolution.apply(kernels, bias, maps), expected)
    assert_allclose(convolution.apply(*map(torch.from_numpy, (kernels, bias, maps))), expected)


@pytest.mark.parametrize("as_array", [np.array, torch.tensor])
def test_strips_are_the_highest_of_each_row_column_and_cell(as_array):
    by_filter = np.array([[[1, 5, 2, -1], [4, 0, 3, -2]], [[0, 0, 0, 7], [0, 0, 9, 0]]], float)
    found = strips(as_array(by_filter.transpose(1, 2, 0)[None]))
    rows, columns, cells = [5, 7, 4, 9], [4, 0, 5, 0, 3, 9, -1, 7], [5, 9, -1, 7]
    assert found.tolist() == [rows + columns + cells]


def test_channels_first_and_last_are_one_task():
    words = *CATCH, *QUICK, "stop.iterations=2", "env.history=1", "env.kwargs.zoom=5"
    first, last = (iterated(*words, f"env.kwargs.layout={x}") for x in ("first", "last"))
    assert first.config.net.conv == [[16, 2, 2], [32, 3, 2]]
    assert_allclose(first.progress.last.weights, last.progress.last.weights, atol=2e-3)


@pytest.mark.parametrize("continuous", [False, True])
def test_the_fused_engine_follows_the_reference(continuous):
    words = [*CATCH, *ONCE, "num_seeds=2", "optimizer=sgd", f"env.kwargs.continuous={continuous}"]
    words += ["actions=continuous"] if continuous else []
    reference, fused = (iterated(*words, f"fit.engine={x}") for x in ("reference", "fused"))
    assert_allclose(fused.progress.last.weights, reference.progress.last.weights, atol=1e-5)


@pytest.mark.parametrize(
    "words",
    [
        ["env.kwargs.layout=last", "env.history=1", "num_seeds=2"],
        ["env.kwargs.zoom=3", "net.conv=[[5,4,3],[3,2,2],[9,2,1]]", "fit.batch_size=null"],
        ["env.kwargs.zoom=5", "collect.steps=300", "fit.batch_size=200", "threads=2"],
        ["net.layer_norm=false", "net.hidden=[]", "env.kwargs.dtype=float32"],
        ["env.kwargs.zoom=3", "net.conv=[[5,2,2],[3,3,1],strips]", "env.history=1"],
        ["net.conv=[[3,6,1],strips]"],
    ],
)
def test_the_kernels_follow_the_reference(words):
    found = []
    for engine in "reference", "compiled":
        config = config_of(*CATCH, *ONCE, *words, "optimizer=sgd", f"fit.engine={engine}")
        with nfq.Trainer(config) as trainer:
            start = trainer.progress.last.weights.copy()
            trainer.iterate()
        found.append(trainer.progress.last.weights - start)
    assert_allclose(found[1], found[0], atol=1e-3 * np.abs(found[0]).max())

    fitter, params = trainer.fitter, trainer.progress.last
    rows = fitter.buffer.take(np.arange(config.num_seeds), np.arange(40))
    obs, mask = np.concatenate(rows.obs), np.concatenate(rows.mask)
    actions = fitter.greedy(params, 40)(np.arange(len(obs)), obs, mask)
    assert_array_equal(actions, forward(fitter.network, params, rows.obs).argmax(2).ravel())


def test_the_buffer_gives_back_what_was_collected_and_holds_each_frame_once(monkeypatch):
    added, add = [], Fitter.add

    def keep_and_add(self, positions, rows, follows):
        added.append(rows)
        add(self, positions, rows, follows)

    monkeypatch.setattr(Fitter, "add", keep_and_add)
    words = "buffer.capacity=120", "fit.n_step=1", "num_seeds=2", "stop.iterations=9"
    buffer = iterated(*STATIC, *QUICK, *words).fitter.buffer
    collected = Rows(*(np.concatenate(column, 1) for column in zip(*added, strict=True)))
    held = buffer.take(np.arange(2), np.arange(120))
    for mine, theirs in zip(held, collected.at(slice(None), slice(240, 360)), strict=True):
        assert_array_equal(mine, theirs)
    assert buffer.frames.dtype == np.uint8
    for position in range(2):
        frames = np.hstack([collected.obs[position], collected.next_obs[position]]).reshape(-1, 35)
        assert buffer.frames_added[position] == len(np.unique(frames, axis=0))
    assert buffer.frames.shape[1] < 280  # of the 420 that it has seen


def test_a_lost_life_ends_the_values_but_not_the_episode():
    words = "collect.num_envs=1", "fit.n_step=1", "env.lives=lives"
    trainer = iterated(*STATIC, *ONCE, *words)
    assert_array_equal(trainer.fitter.buffer.rows.discount[0, :6] == 0, [0, 0, 1, 0, 0, 1])
    assert trainer.progress.last_length[0] == 6


def frame_files(run):
    return {path.name: path.stat().st_mtime_ns for path in Path(run, "frames").iterdir()}


def test_a_resume_is_exact_and_writes_only_new_frames():
    words = *STATIC, *QUICK, "buffer.capacity=120", "num_seeds=2", "checkpoint_seconds=0"
    train(*words, "stop.iterations=9", "run_dir=whole")
    train(*words, "stop.iterations=7", "run_dir=parts")
    before = frame_files("parts")
    nfq.resume("parts", {"stop.iterations": 9})
    assert_same_checkpoint("whole", "parts")
    after = frame_files("parts")
    kept = before.keys() & after.keys()
    assert kept and all(before[name] == after[name] for name in kept)
    assert len(after) <= 10  # those of rows that have left the buffer are gone


def test_a_run_that_fails_in_mid_iteration_resumes_exactly(monkeypatch):
    words = *STATIC, *QUICK, "buffer.capacity=80", "stop.iterations=8"
    train(*words, "run_dir=whole")
    fit = Fitter.fit

    def fail(self, positions, iteration):
        if iteration == 5:
            raise KeyboardInterrupt
        return fit(self, positions, iteration)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Fitter, "fit", fail)
        train(*words, "run_dir=parts")
    nfq.resume("parts")
    assert_same_checkpoint("whole", "parts")


def test_a_missing_frames_file_is_named(cli):
    train(*STATIC, *ONCE, "run_dir=run")
    (path,) = Path("run/frames").iterdir()
    path.unlink()
    assert path.name in cli("resume", "run", "stop.iterations=2", status=2)


def test_the_commands_take_a_run_on_images(cli):
    cli("train", *CATCH, *ONCE, "env.history=1", "collect.workers=2", "run_dir=run")
    assert "mean length 5" in cli("eval", "run", "--episodes", 2)
    cli("record", "run", "--out", "run.gif")
    cli("report", "run", "--out", "report.html")
    cli("collect", "pixel_tasks:Catch-v0", "--policy", "run", "--steps", 9, "--out", "log.csv")
    assert "dense networks only" in cli("export", "run", "--out", "policy.h", status=2)
    assert "images" in cli("score", "run", "log.csv", status=2)
    assert "takes 36" in cli("eval", "run", "env.kwargs.zoom=2", status=2)


@pytest.mark.parametrize(
    ("had", "asked"), [("auto", "null"), ("strips", "null"), ("auto", "strips")]
)
def test_init_from_starts_with_the_same_values(had, asked):
    start = train(CATCH[0], f"net.conv={had}", *ONCE, "run_dir=run").policy()
    obs = np.eye(6, dtype=np.uint8)
    with nfq.Trainer(config_of(CATCH[0], f"net.conv={asked}", "init_from=run", *ONCE)) as trainer:
        assert_allclose(trainer.policy().params.weights, start.params.weights)
        trainer.iterate()
        assert_allclose(trainer.policy().params.obs_mean, start.params.obs_mean)
        assert trainer.policy().act(obs) in start.actions


def test_a_policy_checks_its_images_and_takes_batches():
    policy = iterated(*CATCH, *ONCE, "env.history=1").policy()
    images = np.random.default_rng(0).integers(256, size=(3, 6, 6))
    assert policy.predict(images)[0].tolist() == [policy.predict(x)[0] for x in images]
    assert policy.flatten(images[0]).tolist() == 2 * images[0].ravel().tolist()
    with pytest.raises(nfq.NfqError, match="from 0 to 255"):
        policy.act(images[0] / 255)
    with pytest.raises(nfq.NfqError, match=r"shape \(6, 6\)"):
        policy.act(images[0].reshape(4, 9))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["net=cnn"], "needs an image"),
        (["net=cnn", toy("Offset")], "needs an image"),
        ([CATCH[0], "env.kwargs.zoom=30"], "set net=cnn"),
        ([*CATCH, "env.kwargs.zoom=200"], "ResizeObservation"),
        ([*CATCH, "net.conv=[[8,3]]"], "[filters,kernel,stride]"),
        ([*CATCH, "net.conv=[strips]"], "may end with strips"),
        ([*CATCH, "net.conv=[[8,3,1],strips,[8,3,1]]"], "may end with strips"),
        ([*CATCH, "net.conv=[[8,3,1],auto]"], "may end with strips"),
        ([*CATCH, "net.paper=true"], "net.paper"),
        ([*CATCH, "fit.engine=compiled", "net.activation=tanh"], "fit.engine=auto"),
        ([*CATCH, "env.lives=hearts"], "env.lives=hearts"),
        ([*CATCH, "data.path=log.csv"], "cannot use a log"),
        ([*CATCH, "buffer.capacity=1e11"], "buffer.capacity"),
    ],
)
def test_what_cannot_work_is_refused(cli, words, message):
    assert message in cli("train", *words, status=2)


def test_a_dense_network_takes_an_image_as_plain_columns():
    trainer = iterated(CATCH[0], *ONCE)
    assert trainer.fitter.choice.name == "compiled"
    assert trainer.fitter.buffer.rows.obs.dtype == np.float32


@pytest.mark.parametrize(("preset", "library"), [("atari", "ale_py"), ("minatar", "minatar")])
@pytest.mark.filterwarnings("ignore:Evaluation episodes are being cut")
def test_a_preset_for_games_resumes_exactly(cli, preset, library):
    pytest.importorskip(library)
    words = f"preset={preset}", *QUICK, "collect.num_envs=2", "eval.max_steps=20"
    train(*words, "stop.iterations=4", "run_dir=whole")
    train(*words, "stop.iterations=2", "run_dir=parts")
    nfq.resume("parts", {"stop.iterations": 4})
    assert_same_checkpoint("whole", "parts")
    cli("record", "whole", "--steps", 5, "--out", "game.gif")


def test_a_quick_atari_reset_depends_on_its_seed_alone():
    pytest.importorskip("ale_py")
    env = env_maker(config_of("preset=atari").env, None)()

    def play(seed):
        return [env.reset(seed=seed)[0], *(env.step(at % 4)[0] for at in range(60))]

    first, other, again = play(1), play(2), play(1)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_ring_that_grows_for_one_seed_keeps_the_first_frames_of_the_others():
    rows = empty_rows((2, 8), 3, 0, dtype="uint8")
    rows.obs[:] = rows.next_obs[:] = 7
    rows.obs[1], rows.next_obs[1] = np.arange(48).reshape(2, 8, 3)  # 16 frames, in a ring of 9
    packing = Packing(stack=1, pixels=rows.obs.shape[2], readings=0, dtype=rows.obs.dtype)
    buffer, both = FrameBuffer(2, 8, rows.at(0, 0), packing), np.arange(2)
    buffer.add(both, buffer.as_stored(both, rows))
    stored = buffer.take(both, np.arange(8))
    assert_array_equal(stored.obs, rows.obs)
    assert_array_equal(stored.next_obs, rows.next_obs)
