"""Runs that earlier versions saved. played.json holds what that version made of each one."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import ROOT, as_numbers
from numpy.testing import assert_allclose

import nfq

SAVED = [
    pytest.param(record.parent, name, expected, id=f"{record.parent.name}/{name}")
    for record in sorted((ROOT / "tests" / "saved").glob("*/played.json"))
    for name, expected in json.loads(record.read_text()).items()
]
PLANTS = [run for run in SAVED if run.values[1] in ("plant", "mixer", "historian")]
pytestmark = pytest.mark.own_seeds
every_saved_run = pytest.mark.parametrize(("folder", "name", "expected"), SAVED)


def assert_plays(policy, observations, expected, tolerance):
    """The observations are one episode, so a policy with history has to keep it."""
    for obs, q_values, action in zip(observations, *expected.values(), strict=True):
        if isinstance(q_values, float):  # of one continuous action
            assert policy.value(obs, np.array(action)) == pytest.approx(q_values, rel=tolerance)
            assert_allclose(as_numbers(policy, policy.act(obs)), action, atol=tolerance)
        else:
            assert_allclose(policy.q_values(obs), q_values, rtol=tolerance, atol=tolerance / 10)
            assert np.asarray(policy.act(obs)).tolist() == action


@every_saved_run
@pytest.mark.parametrize("which", ["best", "last"])
def test_a_policy_has_the_values_that_it_had(folder, name, expected, which):
    policy = nfq.load_policy(folder / name, which=which, trust_code=True)
    assert_plays(policy, expected["observations"], expected[which], 1e-5)


@every_saved_run
def test_a_policy_is_exported_as_it_acted(cli, folder, name, expected):
    cli("export", folder / name, "--out", "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    policy = nfq.load_policy(folder / name, trust_code=True)
    for obs, action in zip(expected["observations"], expected["best"]["actions"], strict=True):
        (found,) = session.run(["action"], {"obs": [policy.flatten(obs)]})[0]
        policy.act(obs)
        action = list(action.values()) if isinstance(action, dict) else action
        if isinstance(action, str):
            assert found == action
        else:
            assert_allclose(found, action, rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
@pytest.mark.parametrize(("folder", "name", "expected"), PLANTS)
def test_a_users_c_program_runs_a_saved_plant(cli, folder, name, expected):
    cli("export", folder / name, "--out", "plant.h", "--prefix", "plant")
    source = Path(__file__).with_name("users_plant.c")
    subprocess.run(["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-I.", source], check=True)
    policy, rows = nfq.load_policy(folder / name), np.float32(expected["observations"])
    done = subprocess.run("./a.out", input=rows.tobytes(), capture_output=True, check=True)
    names, *lines = done.stdout.decode().splitlines()
    assert names.split("|")[:-1] == policy.controller.columns + policy.controller.actuators.names
    policy.reset(action=np.full(policy.controller.actuators.width, 40))
    for row, line in zip(rows, lines, strict=True):
        flag, *positions = map(float, line.split())
        assert_allclose(positions, np.ravel(policy.act(row)), atol=1e-3)
        assert flag == (bool(policy.outside) or 4 * bool(policy.alarm))


@pytest.mark.filterwarnings("ignore:Note. (The log( supports no|.s unbroken)|With plant.margin)")
@pytest.mark.filterwarnings("ignore:.*far outside what the rewards allow")
@every_saved_run
def test_a_resumed_run_learns_what_it_would_have(cli, folder, name, expected):
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    assert name in cli("report", name)
    policy = nfq.resume(name, {"stop.iterations": 4}).policy(which="last")
    assert_plays(policy, expected["observations"], expected["after_4_iterations"], 1e-3)
    records = map(json.loads, Path(name, "metrics.jsonl").read_text().splitlines())
    losses = [record["train/loss"] for record in records if "train/loss" in record]
    assert_allclose(losses, expected["losses"], rtol=1e-3)
