"""The fused engine off the CPU: on stand-in devices everywhere, and on a GPU where there is one."""

import dataclasses
import functools

import numpy as np
import pytest
import torch
from helpers import ONCE, QUICK, assert_same_checkpoint, config_of, iterated, train
from numpy.testing import assert_allclose, assert_array_equal
from problems import PLAIN, fit, random_fitter
from tapes import Count, TapeRecorder

import nfq
from nfq.engines import choice, device, device_buffer
from nfq.replay.rows import Rows

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
FUSED = "fit.engine=fused"
STATIC = "env.id=pixel_tasks:Static-v0", "net=cnn", "env.history=2"
BASE = {"fit.engine": "fused", "num_seeds": 2, "net.hidden": [8], "optimizer.name": "sgd"}
recipes = pytest.mark.parametrize("recipe", [{"fit.batch_size": 32}, PLAIN], ids=["mini", "whole"])


@functools.cache
def lazy_device():
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    return "lazy"


def moved(settings, device, graphed=False):
    """Past the config's checks, which know only real devices."""
    fitter = random_fitter(settings, masked="actions" not in settings)
    options = dataclasses.replace(fitter.config.fit, cuda_graph=graphed)
    fitter.config = dataclasses.replace(fitter.config, device=device, fit=options)
    return fitter


def trained(fitter):
    """Three fits, with new rows before each."""
    for iteration in range(3):
        new = Rows(*(column[:, 40:60].copy() for column in fitter.buffer.rows))
        fitter.add(np.arange(2), new._replace(reward=new.reward + 5))
        fitter.fit(np.arange(2), iteration)
    return np.concatenate([fitter.learner.params.weights, fitter.learner.average])


@recipes
@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "rprop", "sgd"])
def test_the_k_loop_never_reads_back_to_the_host(recipe, optimizer):
    fitter = moved({**BASE, **recipe, "optimizer.name": optimizer}, "meta")
    statistics = fitter.engine.fit_on_device(fitter.job(np.arange(2), 0))
    assert (statistics.device.type, statistics.shape) == ("meta", (2, 4))


def test_an_actor_and_its_critics_never_read_back_to_the_host():
    fitter = moved({**BASE, "actions": "continuous"}, "meta")
    job = fitter.job(np.arange(2), 0)
    statistics = fitter.engine.fit_on_device(job)
    assert (statistics.device.type, statistics.shape) == ("meta", (2, 5))


@recipes
def test_another_device_gives_the_cpus_weights(recipe, monkeypatch):
    def sliced(x, sizes, dim):
        return [
            x.narrow(dim, int(end) - n, n) for n, end in zip(sizes, np.cumsum(sizes), strict=True)
        ]

    # Both are broken on the lazy device.
    copy = torch.Tensor.copy_
    monkeypatch.setattr(torch.Tensor, "split_with_sizes", sliced)
    monkeypatch.setattr(torch.Tensor, "copy_", lambda x, source: copy(x, source.to(x.device)))
    # Few steps: the lazy device's graph can grow exponentially with in-place updates.
    settings = {**BASE, **recipe, "fit.steps_per_target": 2, "fit.k": 1}
    expected = trained(moved(settings, "cpu"))
    assert_allclose(trained(moved(settings, lazy_device())), expected, atol=1e-5)


def with_tapes(fitter):
    fitter.engine.recorder = TapeRecorder()
    return fitter


@pytest.mark.parametrize(
    "recipe",
    [
        {"fit.batch_size": 32},
        {"fit.batch_size": 32, "actions": "continuous"},
        {"fit.batch_size": None},
        PLAIN,
        PLAIN | {"net.paper": True, "net.activation": "sigmoid", "fit.steps_per_target": 3},
    ],
)
@pytest.mark.parametrize("optimizer", ["adam", "rprop"])
def test_a_replayed_step_reads_each_steps_inputs(recipe, optimizer):
    settings = {**BASE, **recipe, "optimizer.name": optimizer, "fit.anneal_steps": 5}
    assert_array_equal(trained(with_tapes(moved(settings, "cpu"))), trained(moved(settings, "cpu")))


def counted_fit(fitter):
    positions = np.arange(fitter.config.num_seeds)
    job, engine = fitter.job(positions, 0), with_tapes(fitter).engine
    with Count() as count:
        engine.buffer.upload(positions)
        engine.fit_on_device(job)
    return count


@pytest.mark.parametrize("actions", ["discrete", "continuous"])
def test_more_seeds_take_no_more_launches_or_copies_and_a_step_takes_three_launches(actions):
    def counted(seeds, steps):
        settings = {"num_seeds": seeds, "fit.steps_per_target": steps, "fit.batch_size": 32}
        return counted_fit(moved({**BASE, **settings, "actions": actions}, "meta"))

    few, many, longer = counted(2, 4), counted(20, 4), counted(2, 14)
    assert many.launches == few.launches
    assert longer.launches - few.launches == 3 * 30  # its rows, its rates and its graph
    assert 0 < many.copies == longer.copies == few.copies <= 30


@pytest.mark.parametrize("conv", ["auto", "strips"])
def test_convolutions_take_all_seeds_at_once(conv):
    def counted(seeds):
        fitter = iterated(*STATIC, *ONCE, FUSED, f"net.conv={conv}", f"num_seeds={seeds}").fitter
        fitter.config = dataclasses.replace(fitter.config, device="meta")
        del fitter.engine
        return counted_fit(fitter)

    few, many = counted(2), counted(5)
    assert (many.launches, many.copies) == (few.launches, few.copies)


def test_only_new_rows_and_frames_go_to_the_device(monkeypatch):
    """A copy on the CPU stands in for the device, and the ring of frames wraps and grows."""
    sent, copy = [], device_buffer.DeviceBuffer._copy

    def counted_copy(self, mine, column, places):
        sent.append(places.size)
        copy(self, mine, column, places)

    monkeypatch.setattr(device_buffer.DeviceBuffer, "_copy", counted_copy)
    monkeypatch.setattr(device_buffer.DeviceBuffer, "is_shared", False)
    words = *STATIC, *QUICK, FUSED, "buffer.capacity=120", "num_seeds=2"
    with nfq.Trainer(config_of(*words)) as trainer:
        host, numbers = trainer.fitter.buffer, np.arange(40)
        lengths = [host.frames.shape[1]]
        for _ in range(8):
            sent.clear()
            trainer.iterate()
            lengths.append(host.frames.shape[1])
            assert lengths[-1] > lengths[-2] or max(sent) <= 2 * 56
            places = torch.arange(2), torch.arange(40).expand(2, -1)
            batch = trainer.fitter.engine.buffer.batch(*places)
            for mine, theirs in zip(batch, host.take(np.arange(2), numbers), strict=True):
                assert_allclose(mine, theirs)
    assert lengths[-1] > lengths[0]


def test_rows_that_the_counts_restate_go_to_the_device_again(monkeypatch):
    words = "env.id=FrozenLake-v1", FUSED, "num_seeds=2", "fit.k=1", "stop.iterations=6"
    expected = iterated(*words, "eval.every=0")
    monkeypatch.setattr(device_buffer.DeviceBuffer, "is_shared", False)
    found = iterated(*words, "eval.every=0")
    assert found.fitter.buffer.restated.all()
    assert_array_equal(found.progress.last.weights, expected.progress.last.weights)


def test_a_run_with_graphs_resumes_on_the_cpu():
    train(*ONCE, "fit.cuda_graph=true", "run_dir=run")
    assert nfq.resume("run", {"device": "cpu", "stop.iterations": 2}).summary["iterations"] == 2


@pytest.mark.parametrize("words", [STATIC, (*STATIC, "net.module=pixel_tasks:convnet")])
def test_a_fit_on_images_never_reads_back_to_the_host(words):
    fitter = iterated(*words, *ONCE, FUSED).fitter
    fitter.config = dataclasses.replace(fitter.config, device="meta")
    del fitter.engine
    job = fitter.job(np.arange(1), 0)
    assert fitter.engine.fit_on_device(job).device.type == "meta"


@pytest.mark.parametrize(
    ("hidden", "greedy"), [([64, 64], "CompiledEngine.greedy"), ([512, 512], "torch_greedy")]
)
def test_beside_a_gpu_only_small_networks_act_by_the_kernels(hidden, greedy):
    fitter = moved({**BASE, "net.hidden": hidden}, "cuda")
    assert greedy in repr(choice.choose_acting(fitter.config, fitter.network, fitter.choice))


def test_the_gpus_memory_is_checked(monkeypatch, cli):
    monkeypatch.setattr(device, "check_device", lambda name: None)
    monkeypatch.setattr(device, "free_memory", lambda name: 10**8)
    message = cli("train", "device=cuda", "buffer.capacity=1e7", status=2)
    assert "cuda has free 0.1. Lower buffer.capacity" in message


def test_a_gpu_that_is_not_there_is_refused(cli):
    assert "device=cpu" in cli("train", "device=cuda:200", status=2)


def test_running_out_of_memory_is_a_message_and_the_run_is_saved(monkeypatch, cli):
    def run_out(self, job):
        raise torch.OutOfMemoryError

    train("fit.engine=fused", *ONCE, "run_dir=run")
    with monkeypatch.context() as patch:
        patch.setattr("nfq.engines.fused.FusedEngine.fit_on_device", run_out)
        message = cli("resume", "run", "stop.iterations=2", status=1)
    assert "ran out of memory" in message and "The run is saved" in message
    assert nfq.resume("run").summary["iterations"] == 2


@pytest.mark.parametrize("engine", ["reference", "fused"])
def test_the_callers_torch_settings_change_nothing(engine):
    words = "net.module=pixel_tasks:mlp", f"fit.engine={engine}", *ONCE
    expected = iterated(*words).progress.last.weights
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"), torch.no_grad():
            found = iterated(*words).progress.last.weights
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert_allclose(found, expected, rtol=0)


@pytest.fixture
def callers_tf32():
    """cuDNN's convolutions have it by default."""
    before = torch.backends.cuda.matmul.fp32_precision
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    yield
    torch.backends.cuda.matmul.fp32_precision = before


def test_tf32_is_off_during_the_work_alone(callers_tf32):
    operations = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    with device.without_tf32():
        assert [x.fp32_precision for x in operations] == ["ieee", "ieee"]
    assert [x.fp32_precision for x in operations] == ["tf32", "tf32"]


@pytest.mark.parametrize("words", [(), ("env.id=Pendulum-v1", "actions=continuous"), STATIC])
@pytest.mark.parametrize("engine", ["reference", "auto"])
def test_bfloat16_rounds_the_gradient_and_keeps_float32_weights(words, engine):
    words = *words, *ONCE, "optimizer=sgd", "fit.k=1", "fit.steps_per_target=1", "fit.average=0"
    steps = []
    for precision in "float32", "bfloat16":
        config = config_of(*words, f"fit.engine={engine}", f"fit.precision={precision}")
        with nfq.Trainer(config) as trainer:
            start = trainer.progress.last.weights.copy()
            trainer.iterate()
        steps.append(trainer.progress.last.weights - start)
    assert steps[1].dtype == np.float32
    assert 1e-4 < np.linalg.norm(steps[1] - steps[0]) / np.linalg.norm(steps[0]) < 0.2


@needs_gpu
@pytest.mark.parametrize("graphed", [False, True])
@pytest.mark.parametrize(
    "words",
    [
        ("env.id=Pendulum-v1", "actions=continuous"),
        ("net.hidden=[512,512]", "fit.precision=bfloat16"),
        STATIC,
        (*STATIC, "net.module=pixel_tasks:convnet"),
        ("net.module=pixel_tasks:recurrent",),
    ],
)
def test_a_gpu_resumes_exactly(words, graphed):
    words = *words, *QUICK, "device=cuda", "num_seeds=2", f"fit.cuda_graph={graphed}"
    train(*words, "stop.iterations=6", "run_dir=whole")
    train(*words, "stop.iterations=3", "run_dir=parts")
    nfq.resume("parts", {"stop.iterations": 6})
    assert_same_checkpoint("whole", "parts")


@needs_gpu
@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize("conv", ["auto", "strips"])
def test_a_gpu_gives_the_cpus_convolutions(conv, seeds, callers_tf32):
    words = [*STATIC, *ONCE, "optimizer=sgd", "collect.epsilon=1"]
    words += f"net.conv={conv}", f"num_seeds={seeds}"
    expected, found = (iterated(*words, f"device={x}").progress.last for x in ("cpu", "cuda"))
    assert_allclose(found.weights, expected.weights, atol=1e-4)


@needs_gpu
def test_a_gpu_is_not_affected_by_torchs_older_switch_for_tf32():
    settings = {**BASE, "net.hidden": [64, 64], "fit.batch_size": 128}
    expected = trained(moved(settings, "cuda"))
    torch.set_float32_matmul_precision("high")
    try:
        found = trained(moved(settings, "cuda"))
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_array_equal(found, expected)


@needs_gpu
def test_a_module_that_a_gpu_cannot_capture_is_refused_and_trains_without():
    words = "net.module=pixel_tasks:branching", *ONCE, "device=cuda"
    with pytest.raises(nfq.NfqError, match=r"fit\.cuda_graph=false"):
        iterated(*words, "fit.cuda_graph=true")
    assert np.isfinite(iterated(*words).progress.last.weights).all()


@needs_gpu
@recipes
@pytest.mark.parametrize("graphed", [False, True])
def test_a_gpu_gives_the_cpus_weights(recipe, graphed):
    settings = {**BASE, **recipe}
    expected = trained(moved(settings, "cpu"))
    assert_allclose(trained(moved(settings, "cuda", graphed)), expected, atol=1e-5)


@needs_gpu
def test_cuda_events_time_the_phases():
    fitter = moved({**BASE, "profile": True}, "cuda")
    fit(fitter)
    assert all(fitter.watch.seconds[phase] > 0 for phase in ("forward", "backward", "optimizer"))


@needs_gpu
def test_a_gpu_solves_cartpole_and_the_cpu_resumes(tmp_path):
    assert nfq.train(nfq.Config(device="cuda", run_dir=tmp_path)).solved
    changes = {"device": "cpu", "stop.solved": False, "stop.iterations": 80}
    assert nfq.resume(tmp_path, changes).summary["iterations"] == 80
