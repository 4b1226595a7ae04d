"""Runs that earlier versions saved. played.json holds what that version made of each one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from numpy.testing import assert_allclose

import nfq

SAVED = [
    pytest.param(record.parent, name, expected, id=f"{record.parent.name}/{name}")
    for record in sorted((ROOT / "tests" / "saved").glob("*/played.json"))
    for name, expected in json.loads(record.read_text()).items()
]
every_saved_run = pytest.mark.parametrize(("folder", "name", "expected"), SAVED)


def assert_plays(policy, observations, expected, tolerance):
    """The observations are one episode, so a policy with history has to keep it."""
    for obs, q_values, action in zip(observations, *expected.values(), strict=True):
        if isinstance(q_values, float):  # of one continuous action
            assert policy.value(obs, action) == pytest.approx(q_values, rel=tolerance)
            assert_allclose(policy.act(obs), action, atol=tolerance)
        else:
            assert_allclose(policy.q_values(obs), q_values, rtol=tolerance, atol=tolerance / 10)
            assert np.asarray(policy.act(obs)).tolist() == action


@every_saved_run
@pytest.mark.parametrize("which", ["best", "last"])
def test_a_policy_has_the_values_that_it_had(folder, name, expected, which):
    policy = nfq.load_policy(folder / name, which=which, trust_code=True)
    assert_plays(policy, expected["observations"], expected[which], 1e-5)


@every_saved_run
def test_a_resumed_run_learns_what_it_would_have(cli, folder, name, expected):
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    assert name in cli("report", name)
    policy = nfq.resume(name, {"stop.iterations": 4}).policy(which="last")
    assert_plays(policy, expected["observations"], expected["after_4_iterations"], 1e-3)
    records = map(json.loads, Path(name, "metrics.jsonl").read_text().splitlines())
    assert_allclose([record["train/loss"] for record in records], expected["losses"], rtol=1e-3)
