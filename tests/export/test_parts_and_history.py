"""Exported policies play an episode as the policy does: factored ones, and those with history."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from helpers import ONCE, toy, train
from numpy.testing import assert_allclose

import nfq

PARTS, BARRED = "env.id=space_envs:Parts-v0", "env.id=space_envs:Barred-v0"
KINDS = {
    "mixed": [PARTS, "net.activation=tanh"],
    "nested": [PARTS, "env.kwargs.kind=nested", "net.hidden=[9]", "net.layer_norm=false"],
    "switches": [PARTS, "env.kwargs.kind=switches"],
    "stuck": [PARTS, "env.kwargs.kind=stuck"],
    "boxes": [PARTS, "env.kwargs.kind=boxes"],
    "masks": [BARRED, "env.kwargs.form=flat"],
    "one amount": ["env.id=Pendulum-v1", "actions=factored", "env.kwargs.max_episode_steps=7"],
}
FLAGS = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"
needs_c = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def restless_policy(*words):
    """Its weights are shaken, so that every input matters. It is saved as policy.npz."""
    result = train(*words, *ONCE)
    policy, config = result.policy(), nfq.load_config(*words)
    policy.params.weights[:] += np.random.default_rng(0).normal(0, 0.2, policy.params.weights.shape)
    policy.save("policy.npz")
    return policy, gym.make(config.env.id, disable_env_checker=True, **config.env.kwargs)


def compiled(cli, source):
    cli("export", "policy.npz", "--out", "policy.h")
    Path("main.c").write_text(f'#include "policy.h"\n{source}\n')
    subprocess.run(["cc", *FLAGS, "main.c", "-o", "main.so"], check=True)
    return ctypes.CDLL(str(Path("main.so").resolve()))


def pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


def steps(policy, env):
    """Two episodes: each observation, its mask, its row, and the policy's action as numbers."""
    for seed in range(2):
        obs, info = env.reset(seed=seed)
        policy.reset()
        for age in range(6):
            mask, row = info.get("action_mask"), policy.flatten(obs)
            action = policy.act(obs, mask)
            yield age, np.array([] if mask is None else mask, bool), row, action
            obs, *_, info = env.step(action)


@pytest.mark.parametrize("kind", KINDS)
def test_onnx_takes_the_policys_actions(kind, cli):
    policy, env = restless_policy(*KINDS[kind])
    cli("export", "policy.npz", "--out", "policy.onnx")
    _, masks, rows, actions = zip(*steps(policy, env), strict=True)
    given = {"obs": np.stack(rows)} | ({"mask": np.stack(masks)} if kind == "masks" else {})
    (found,) = onnxruntime.InferenceSession("policy.onnx").run(None, given)
    assert_allclose(found, list(map(policy.spaces.head.form.flatten, actions)), atol=2e-3)


@needs_c
@pytest.mark.parametrize("kind", KINDS)
def test_the_header_keeps_the_history_and_takes_the_policys_actions(kind, cli):
    policy, env = restless_policy(*KINDS[kind], "env.history=2")
    mask = "mask, " * (kind == "masks")
    library = compiled(
        cli,
        f"""static nfq_state state;
        int step(int age, const float *readings, const unsigned char *mask, float *action) {{
            (void)mask;
            if (!age) nfq_reset(&state);
            return nfq_step(&state, readings, {mask}action);
        }}""",
    )
    for age, mask, row, action in steps(policy, env):
        expected = policy.spaces.head.form.flatten(action)
        found, readings = np.zeros(len(expected), np.float32), row[: policy.spaces.width].copy()
        assert library.step(age, pointer(readings * np.nan), pointer(mask), pointer(found)) == -1
        assert library.step(age, pointer(readings), pointer(mask), pointer(found)) == 0
        assert_allclose(found, expected, atol=5e-3)


@needs_c
def test_a_listed_header_keeps_the_history_of_the_actions_that_were_applied(cli):
    policy, env = restless_policy(toy("Delayed"), "env.history=3")
    library = compiled(
        cli,
        """static nfq_state state;
        int step(const float *readings, int applied, float *row) {
            int place = nfq_step(&state, readings);
            nfq_took(&state, applied);
            for (int i = 0; i < NFQ_INPUTS; i++) row[i] = state.obs[i];
            return place;
        }""",
    )
    obs, _ = env.reset(seed=0)
    for applied in 1, 0, 0, 1, 1, 0:
        row, found = policy.flatten(obs), np.zeros(policy.spaces.features, np.float32)
        assert library.step(pointer(row), applied, pointer(found)) == policy.act(obs)
        assert found.tolist() == row.tolist()
        policy.took(applied)
        obs, *_ = env.step(applied)


@pytest.mark.parametrize("kind", ["selectors", "named"])
def test_what_could_be_listed_is_exported_as_a_list(kind, cli):
    policy, env = restless_policy(PARTS, f"env.kwargs.kind={kind}")
    cli("export", "policy.npz", "--out", "policy.onnx")
    rows = np.stack([row for _, _, row, _ in steps(policy, env)])
    q, action, index = onnxruntime.InferenceSession("policy.onnx").run(None, {"obs": rows})
    expected = np.stack([policy.q_values(row) for row in rows])
    assert_allclose(q, expected, atol=1e-4 * np.abs(expected).max())
    assert index.tolist() == expected.argmax(1).tolist()
    assert (
        action[0].ravel().tolist() == policy.spaces.head.form.flatten(policy.act(rows[0])).tolist()
    )
    if shutil.which("cc"):
        source = """int values(const float *obs, float *q) {
            nfq_q_values(obs, q);
            return nfq_act(obs) == nfq_actions[nfq_action_index(obs)] ? nfq_action_index(obs) : -1;
        }"""
        library, found = compiled(cli, source), np.zeros_like(q)
        assert [library.values(*map(pointer, x)) for x in zip(rows, found, strict=True)] == [*index]
        assert_allclose(found, q, atol=1e-4 * np.abs(q).max())


def test_the_export_says_who_keeps_the_history(cli):
    restless_policy(toy("Delayed"), "env.history=1")
    assert "The caller must keep them" in cli("export", "policy.npz", "--out", "policy.onnx")
    assert "nfq_step keeps them" in cli("export", "policy.npz", "--out", "policy.h")
