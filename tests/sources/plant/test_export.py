"""A plant's C header and ONNX file, against its policy in Python."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import plants
import pytest
from helpers import ROOT, config_of
from numpy.testing import assert_allclose
from tanks import TANK, operate, thermostat

import nfq

PROGRAM = """
#include "policy.h"
#include <stdio.h>
int main(void) {
    nfq_state state;
    float readings[NFQ_READINGS], positions[NFQ_ACTUATORS];
    if (!fread(positions, sizeof positions, 1, stdin)) return 1;
    nfq_reset(&state, positions);
    while (fread(readings, sizeof readings, 1, stdin)) {
        printf("%d", nfq_step(&state, readings, positions));
        for (int a = 0; a < NFQ_ACTUATORS; a++) printf(" %.9g", positions[a]);
        printf("|%s\\n", state.alarm ? state.alarm : "");
        if (fread(positions, sizeof positions, 1, stdin)) nfq_took(&state, positions);
    }
    nfq_reset(&state, positions);
    return state.alarm != 0;
}
"""
FLAGS = "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"


def high(log):
    return log | {"y": log["y"] + 101_325, "sp": log["sp"] + 101_325}


def mixer():
    return plants.operate(plants.Mixer, plants.pi_control(plants.Mixer), 1500, seed=0)


KINDS = {
    "a curve and a limit": (
        lambda: operate(rows=1500, swing=3, curve=0.3),
        [*TANK, "plant.limits.y=[null,2]"],
    ),
    "large readings": (lambda: high(operate(rows=1500, dead_time=3)), TANK),
    "on and off": (lambda: operate(thermostat, 1500), [*TANK, "plant.min_dwell=3"]),
    "two actuators": (mixer, plants.Mixer.words()),
    "a reward_fn": (lambda: operate(rows=1500), [*TANK, "data.reward_fn=tanks:thrift"]),
}


def in_c(cli, path, readings, positions):
    """Each row's flag, positions and alarm, with the actuators then put at the given ones."""
    cli("export", path, "--out", "policy.h")
    Path("main.c").write_text(PROGRAM)
    subprocess.run(["cc", *FLAGS, "main.c"], check=True)
    given = np.float32(np.append(positions[0], np.hstack([readings, positions])))
    done = subprocess.run("./a.out", input=given.tobytes(), capture_output=True, check=True)
    numbers, alarms = zip(*(x.split("|") for x in done.stdout.decode().splitlines()), strict=True)
    numbers = np.array([line.split() for line in numbers], float)
    return numbers[:, 0].astype(int), numbers[:, 1:], list(alarms)


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
@pytest.mark.parametrize("kind", KINDS)
def test_c_and_onnx_act_as_python_does(cli, kind, brief_tuning):
    make_log, words = KINDS[kind]
    log = make_log()
    with nfq.Trainer(config_of(*words), dataset=log) as trainer:
        policy = trainer.policy()
    actor = policy.network.parts(policy.params.weights)[0]
    policy.network.actor.layers(actor)[-1][0][:] *= 30  # so that the network counts
    policy.save("policy.npz")
    cli("export", "policy.npz", "--out", "policy.onnx")
    session, controller = onnxruntime.InferenceSession("policy.onnx"), policy.controller
    readings, positions = (
        np.float32([log[name][200:400] for name in names]).T
        for names in (controller.columns, controller.actuators.names)
    )
    readings[150:, 0] = readings[150, 0]

    expected, by_onnx, alarms = [], [], []
    policy.reset(positions[0])
    for row, taken in zip(readings, positions, strict=True):
        by_onnx.append(session.run(None, {"obs": [policy.flatten(row)]})[0].ravel())
        expected.append(np.ravel(policy.act(row)))
        alarms.append(policy.alarm or "")
        policy.took(taken)
    flags, found, alarms_in_c = in_c(cli, "policy.npz", readings, positions)
    tolerance = 2e-4 * controller.actuators.half_range.max()
    assert_allclose(found, expected, atol=tolerance)
    assert_allclose(by_onnx, expected, atol=tolerance)
    assert alarms_in_c == alarms
    assert (alarms[0], bool(alarms[-1])) == ("", True)
    assert flags.tolist() == [4 * bool(alarm) for alarm in alarms]


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_the_flags_keep_their_meaning_beside_the_alarm(cli, delayed):
    readings = np.array(
        [[0, 0, 0], [0, 0, 30], [np.nan, 0, 0], *[[0, 0, 0]] * 12, [0, 0, 30], [0, np.inf, 0]]
    )
    flags, positions, alarms = in_c(
        cli, delayed.run_dir, readings, np.full((len(readings), 1), 0.0)
    )
    assert flags.tolist() == [0, 1, 2, *[0] * 9, 4, 4, 4, 1, 2]
    assert (positions[-1], alarms[-1]) == (0, "y has frozen")
    assert (
        f'#define NFQ_VERDICT "{delayed.summary["seeds"][0]["verdict"]}"'
        in Path("policy.h").read_text()
    )


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_a_policy_of_format_2_is_as_exact_with_large_readings(cli):
    policy = nfq.load_policy(ROOT / "tests/saved/format_2_cfab7ef/historian")
    shift = np.array([101_325, 101_325, 0])
    policy.controller.covered += shift
    policy.params.obs_mean[0, :3] += shift
    policy.save("policy.npz")
    readings = np.float32(shift + [55, 60, 1] + np.random.default_rng(0).normal(size=(30, 3)) / 9)
    policy.reset(50)
    expected = [(policy.act(row), policy.took(50))[0] for row in readings]
    assert policy.alarm is None
    assert_allclose(
        in_c(cli, "policy.npz", readings, np.full((30, 1), 50))[1][:, 0], expected, atol=1e-4
    )
    assert '#define NFQ_VERDICT "none"' in Path("policy.h").read_text()
