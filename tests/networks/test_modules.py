"""net.module: the user's own torch module."""

import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pixel_tasks
import pytest
import torch
from helpers import ONCE, QUICK, ROOT, assert_same_checkpoint, config_of, iterated, train
from machine_task import random_log
from measure import gymnasium_return
from numpy.testing import assert_allclose
from torch import nn
from toy_envs import Toy

import nfq
from nfq.methods.q_learning import gap_scale

MLP = "net.module=pixel_tasks:mlp"
CATCH = "env.id=pixel_tasks:Catch-v0"
CONVNET = CATCH, "env.history=1", "net.module=pixel_tasks:convnet"
STEERED = "env.kwargs.continuous=true", "actions=continuous"


@pytest.mark.learns
def test_a_module_learns_to_catch():
    policy = iterated(CATCH, MLP, "stop.steps=10000", "eval.every=0").policy(which="last")
    assert gymnasium_return(policy, "pixel_tasks:Catch-v0") >= 0.9


@pytest.mark.learns
def test_modules_learn_as_an_actor_and_critics():
    class Aim(Toy):
        """Pays most for the opposite of what it shows."""

        action_space = gym.spaces.Box(-1, 1, (1,))

        def observe(self):
            self.shown = self.np_random.uniform(-0.8, 0.8, 1)
            return self.shown

        def outcome(self, action):
            return -abs(action + self.shown).item(), True

    words = "actions=continuous", "net.hidden=[32,32]", "stop.steps=1600", "eval.every=0"
    policy = iterated(*words, MLP, "fit.k=12", "collect.random_steps=1600", env_fn=Aim).policy(
        which="last"
    )
    assert_allclose([policy.act([x])[0] for x in (-0.5, 0, 0.5)], [0.5, 0, -0.5], atol=0.2)


def test_a_policy_gives_what_the_module_does_with_its_weights():
    policy = iterated(MLP, *ONCE, "net.shrink=1").policy()
    module, params = pixel_tasks.mlp((4,), 2), policy.params
    nn.utils.vector_to_parameters(torch.from_numpy(params.weights[0]), module.parameters())
    obs = np.float32([0.1, -0.2, 0.05, 0.3])
    outputs = module(torch.from_numpy((obs - params.obs_mean) * params.obs_gain))[0].detach()
    assert_allclose(
        np.diff(policy.q_values(obs)),
        gap_scale(policy.params, policy.method.advantage) * np.diff(outputs),
        rtol=1e-3,
    )


@pytest.mark.parametrize(
    ("words", "calls"),
    [
        ([], {((4,), 2)}),
        (["env.history=1"], {((10,), 2)}),
        ([CATCH, "env.kwargs.layout=last"], {((6, 6, 3), 3)}),
        ([CATCH, "env.kwargs.dtype=float32"], {((6, 6), 3)}),
        ([CATCH, "env.history=3", *STEERED], {((4, 6, 6), 1), ((4, 6, 6), 64)}),
    ],
)
def test_what_the_function_is_called_with(words, calls):
    seen = set()

    def make(obs_shape, outputs):
        seen.add((obs_shape, outputs))
        return pixel_tasks.mlp(obs_shape, outputs)

    config = config_of(*words, *ONCE)
    config.net.module = make
    result = nfq.train(config)
    assert seen == calls
    assert result.policy().network.size == nfq.load_policy(result.run_dir, module=make).network.size
    with pytest.raises(nfq.NfqError, match="module=that_function"):
        nfq.load_policy(result.run_dir, trust_code=True)
    with pytest.raises(nfq.NfqError, match=r"net\.module"):
        nfq.resume(result.run_dir)
    nfq.resume(result.run_dir, {"net.module": make, "stop.iterations": 2})


@pytest.mark.parametrize("words", [CONVNET, (*CONVNET, *STEERED)], ids=["listed", "continuous"])
def test_seeds_differ_and_resume_exactly_and_leave_the_callers_generator(words):
    words = *words, *QUICK, "num_seeds=2", "threads=2"
    state = torch.get_rng_state()
    whole = train(*words, "stop.iterations=3", "run_dir=whole")
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    train(*words, "stop.iterations=1", "run_dir=parts")
    nfq.resume("parts", {"stop.iterations": 3})
    assert_same_checkpoint("whole", "parts")
    assert np.abs(whole.policy(0).params.weights - whole.policy(1).params.weights).mean() > 0.01


def test_code_is_imported_only_when_the_caller_asks(cli):
    Path("mine.py").write_text("from pixel_tasks import mlp\n")
    cli("train", "net.module=mine:mlp", *ONCE, "run_dir=run")
    shutil.copy("run/seed_0/best.npz", "policy.npz")
    del sys.modules["mine"]
    for source in "run", "policy.npz":
        with pytest.raises(nfq.NfqError, match=r"mine:mlp.*trust_code=True"):
            nfq.load_policy(source)
    assert "mine:mlp" in cli("export", "policy.npz", "--out", "policy.onnx", status=2)
    passed = nfq.load_policy("policy.npz", module=pixel_tasks.mlp)
    assert "mine" not in sys.modules
    trusted = nfq.load_policy("run", trust_code=True)
    assert_allclose(passed.q_values(np.ones(4)), trusted.q_values(np.ones(4)))
    cli("eval", "run", "--episodes", 1)
    cli("report", "run", "--out", "report.html")
    cli("train", "init_from=run", *ONCE)
    assert "dense networks only" in cli("export", "run", "--out", "policy.h", status=2)
    with pytest.raises(nfq.NfqError, match="the same layers"):
        nfq.load_policy("run", module=lambda shape, outputs: nn.Linear(4, outputs))
    del sys.modules["mine"]


def test_a_policy_keeps_the_buffers_that_it_was_trained_with():
    def with_other_buffers(obs_shape, outputs):
        module = pixel_tasks.convnet(obs_shape, outputs)
        module.offset += 5
        return module

    result, obs = train(*CONVNET, *ONCE), np.eye(6, dtype=np.uint8)
    loaded = nfq.load_policy(result.run_dir, module=with_other_buffers)
    assert_allclose(loaded.q_values(obs), result.policy().q_values(obs))


def test_a_module_learns_from_a_log():
    result = train(MLP, "stop.iterations=1", "fit.k=2", dataset=random_log(40, 20))
    assert np.isfinite(result.summary["seeds"][0]["best_estimate"])


class Odd(nn.Linear):
    def __init__(self, change):
        super().__init__(4, 2)
        self.change = change
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x):
        return self.change(self, super().forward(x))


REFUSED = {
    "BatchNorm1d, uses batch or running": lambda: nn.Sequential(nn.Linear(4, 2), nn.BatchNorm1d(2)),
    "buffer seen changes": lambda: Odd(lambda self, y: y + self.seen.add_(1)),
    r"wrong shape: \[7, 3\].*must be \[7, 2\]": lambda: nn.Linear(4, 3),
    r"wrong shape: \[2\]": lambda: Odd(lambda _, y: y.squeeze()),
    "one tensor, but is a tuple": lambda: nn.GRU(4, 2),
    "the other rows": lambda: Odd(lambda _, y: y - y.mean(0)),
    "different outputs": lambda: Odd(lambda _, y: y + torch.rand_like(y)),
    "no trainable parameter": lambda: nn.Linear(4, 2).requires_grad_(False),
    "must return a torch.nn.Module": lambda: None,
    "cannot be multiplied": lambda: nn.Linear(5, 2),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_module_that_cannot_work_is_refused_by_name(message):
    with pytest.raises(nfq.NfqError, match=message):
        nfq.train(nfq.Config(net={"module": lambda shape, outputs: REFUSED[message]()}))
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("module", "message"),
    [("nowhere:make", "Cannot import"), ("pixel_tasks", "not a function"), (7, "module:function")],
)
def test_a_name_that_gives_no_function_is_refused(cli, module, message):
    assert message in cli("train", f"net.module={module}", status=2)


def test_a_module_in_place_of_a_function_is_refused():
    with pytest.raises(nfq.NfqError, match="not a module itself"):
        nfq.Config(net={"module": nn.Linear(4, 2)})


EXPORTED = {
    "cnn": [CATCH, "net=cnn", "env.history=1", "env.kwargs={layout:last,zoom:5}"],
    "padded cnn, steered": [CATCH, "net.conv=[[4,4,4],[4,3,1]]", *STEERED],
    "strips": [CATCH, "net.conv=[[4,2,2],[3,3,1],strips]", "env.kwargs.zoom=3"],
    "strips, smaller than a cell": [CATCH, "net.conv=[[4,3,3],strips]", "net.activation=tanh"],
    "module": CONVNET,
    "module, steered": [*CONVNET, *STEERED],
}


@pytest.mark.parametrize("name", EXPORTED)
def test_onnx_gives_the_policys_answers(cli, name, monkeypatch):
    policy = train(*EXPORTED[name], *ONCE, "run_dir=run").policy()
    monkeypatch.setattr("logging.raiseExceptions", False)  # torch logs to an earlier test's stderr
    cli("export", "run", "--out", "policy.onnx")
    images = np.random.default_rng(0).integers(256, size=(3, *policy.spaces.shape))
    session = onnxruntime.InferenceSession("policy.onnx")
    found = session.run(None, {"obs": np.stack([policy.flatten(x) for x in images])})
    expected = (
        policy.predict(images)[0] if "steered" in name else list(map(policy.q_values, images))
    )
    assert_allclose(found[0], expected, atol=1e-4, rtol=1e-3)
    assert str(ROOT).encode() not in Path("policy.onnx").read_bytes()


def test_a_recurrent_layer_trains_and_drops_nothing():
    policy = iterated("net.module=pixel_tasks:recurrent", *ONCE).policy()
    obs = np.float32([0, 1, 0, -1])
    assert policy.q_values(obs).tolist() == policy.q_values(obs).tolist()
