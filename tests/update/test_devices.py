"""The fused engine off the CPU: on stand-in devices everywhere, and on a GPU where there is one."""

import dataclasses
import functools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from problems import PLAIN, fit, random_fitter

import nfq
from nfq.model.rows import Rows
from nfq.update import graph
from nfq.update.job import Job

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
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
    options = dataclasses.replace(fitter.settings.fit, cuda_graph=graphed)
    fitter.settings = dataclasses.replace(fitter.settings, device=device, fit=options)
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
    statistics = fitter.engine.k_loop(
        Job(fitter.settings, np.arange(2), 150, 0, np.float32([[-1, 1]] * 2), np.ones(2, "f4"))
    )
    assert (statistics.device.type, statistics.shape) == ("meta", (2, 4))


def test_an_actor_and_its_critics_never_read_back_to_the_host():
    fitter = moved({**BASE, "actions": "continuous"}, "meta")
    job = Job(fitter.settings, np.arange(2), 150, 0, np.float32([[-1, 1]] * 2), np.ones(2, "f4"))
    statistics = fitter.engine.k_loop(job)
    assert (statistics.device.type, statistics.shape) == ("meta", (2, 5))


@recipes
def test_another_device_gives_the_cpus_weights(recipe, monkeypatch):
    def sliced(x, sizes, dim):
        return [
            x.narrow(dim, int(end) - n, n) for n, end in zip(sizes, np.cumsum(sizes), strict=True)
        ]

    monkeypatch.setattr(torch.Tensor, "split_with_sizes", sliced)  # broken on the lazy device
    # Few steps: the lazy device's graph can grow exponentially with in-place updates.
    settings = {**BASE, **recipe, "fit.steps_per_target": 2, "fit.k": 1}
    expected = trained(moved(settings, "cpu"))
    assert_allclose(trained(moved(settings, lazy_device())), expected, atol=1e-5)


@recipes
def test_a_replayed_loop_reads_each_iterations_inputs(recipe, monkeypatch):
    settings = {**BASE, **recipe, "optimizer.name": "adam", "fit.anneal_steps": 5}
    captures = []

    def capture(run, state):
        captures.append(run)
        return run  # as in a graph, its Python values stay those of the capture

    monkeypatch.setattr(graph, "capture", capture)
    fitter = moved(settings, "cpu", graphed=True)
    assert_allclose(trained(fitter), trained(moved(settings, "cpu")), atol=1e-5)
    assert len(captures) == 1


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
