import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import QUICK, toy, train
from machine_task import random_log
from numpy.testing import assert_allclose

HOSTILE = 'a "b" */ ??/ \\ é\n'
PROGRAM = """
#include "policy.h"
#include <stdio.h>
int main(void) {
    float obs[VALVE_INPUTS], q[VALVE_ACTIONS];
    while (fread(obs, sizeof obs, 1, stdin)) {
        valve_q_values(obs, q);
        printf("%d", valve_action_index(obs));
        for (int a = 0; a < VALVE_ACTIONS; a++) printf(" %.9g", q[a]);
        printf("\\n");
    }
    return 0;
}
"""


def narrow_log():
    log = random_log(40, 20)
    log["action"] = np.where(log["wear"] > 1, HOSTILE, log["action"])
    return log


KINDS = {
    "default": [],
    "relu, history": ["net.activation=relu", "env.history=2"],
    "linear, offset actions": [toy("Offset"), "net.hidden=[]"],
    "nested": [toy("Nested"), "net.activation=sigmoid"],
    "grid": [toy("Dial")],
    "paper": ["preset=riedmiller"],
    "guarded log": ["collect.steps=0", "fit.gamma=0.5"],
}


@pytest.fixture(scope="module", params=KINDS)
def case(request, tmp_path_factory):
    """A run, its policy and some flat observations."""
    words = *QUICK, *KINDS[request.param], "stop.iterations=3"
    dataset = narrow_log() if "log" in request.param else None
    result = train(*words, f"run_dir={tmp_path_factory.mktemp('run')}", dataset=dataset)
    policy = result.policy()
    noise = np.random.default_rng(0).normal(size=(50, policy.spaces.features))
    rows = policy.params.obs_mean + noise / np.maximum(policy.params.obs_gain, 0.1)
    return result.run_dir, policy, rows.astype(np.float32)


def assert_same_choices(policy, rows, q, index):
    assert_allclose(
        q,
        policy.value_of(rows, np.tile(np.arange(len(policy.actions)), (len(rows), 1))),
        rtol=1e-4,
        atol=1e-5 * policy.params.value_scale[0],
    )
    assert index.tolist() == policy.choose(rows).tolist()


def test_onnx_gives_the_policys_values_and_actions(cli, case):
    run, policy, rows = case
    cli("export", run, "--out", "policy.onnx")
    q, action, index = onnxruntime.InferenceSession("policy.onnx").run(None, {"obs": rows})
    assert_same_choices(policy, rows, q, index)
    assert action.tolist() == np.array(policy.actions)[index].tolist()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_an_input_that_is_no_number_is_signalled(cli, cartpole, bad):
    rows = np.float32([[0, 0, 0.1, 0], [0, bad, 0.1, 0]])
    cli("export", cartpole.run_dir, "--out", "policy.onnx")
    q, _, index = onnxruntime.InferenceSession("policy.onnx").run(None, {"obs": rows})
    assert (index.tolist(), np.isnan(q).any(1).tolist()) == ([1, -1], [False, True])
    if shutil.which("cc"):
        cli("export", cartpole.run_dir, "--out", "policy.h", "--prefix", "valve")
        Path("main.c").write_text(PROGRAM)
        subprocess.run(["cc", "-O2", "main.c"], check=True)
        printed = subprocess.run("./a.out", input=rows.tobytes(), capture_output=True).stdout
        assert printed.split()[::3] == [b"1", b"-1"]


def test_onnx_agrees_with_q_values_on_a_real_observation(cli, cartpole):
    cli("export", cartpole.run_dir, "--out", "policy.onnx")
    policy, obs = cartpole.policy(), np.array([0.1, -0.2, 0.05, 0.3])
    given = {"obs": policy.flatten(obs)[None]}
    q, action = onnxruntime.InferenceSession("policy.onnx").run(["q_values", "action"], given)
    assert_allclose(q[0], policy.q_values(obs), rtol=1e-5)
    assert action[0] == policy.act(obs)


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_the_c_header_compiles_cleanly_and_agrees(cli, case):
    run, policy, rows = case
    cli("export", run, "--out", "policy.h", "--prefix", "valve")
    assert "#include" not in Path("policy.h").read_text()
    Path("main.c").write_text(PROGRAM)
    flags = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
    subprocess.run(["cc", *flags, "main.c", "-o", "main"], check=True)
    printed = subprocess.check_output(["./main"], input=rows.tobytes())
    table = np.loadtxt(printed.splitlines())
    assert_same_choices(policy, rows, table[:, 1:], table[:, 0])


def test_a_bad_name_or_a_missing_extra_names_the_fix(cli, cartpole, monkeypatch):
    assert ".onnx or .h" in cli("export", cartpole.run_dir, "--out", "policy.pt", status=2)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install 'onnx>=" in cli(
        "export", cartpole.run_dir, "--out", "policy.onnx", status=2
    )
