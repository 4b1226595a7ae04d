"""Continuous actions, from the environment or the log to the exported policy."""

import json
import shutil
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import regulator
from gymnasium import spaces
from helpers import ONCE, QUICK, assert_same_checkpoint, config_of, iterated, toy, train
from measure import gymnasium_return
from numpy.testing import assert_allclose, assert_array_equal
from problems import ENGINES, make_fitter, random_rows
from toy_envs import Toy

import nfq
from nfq.data import read_log
from nfq.run import folder

SMALL = "actions=continuous", "net.hidden=[16,16]"
BRIEF = *SMALL, "fit.gamma=0.5", "eval.every=0", "eval.episodes=1"


@pytest.mark.learns
def test_a_regulator_comes_close_to_riccatis_cost():
    words = "env.id=Regulator-v0", "actions=continuous", "net.hidden=[64,64]", "stop.steps=10000"
    policy = iterated(*words, "eval.every=0").policy(which="last")
    assert (
        1
        <= regulator.Regulator("Regulator-v0").cost_ratio(
            lambda states: policy.predict(states)[0], 20
        )
        < 1.25
    )


@pytest.mark.learns
def test_pendulum_swings_up():
    words = "env.id=Pendulum-v1", "actions=continuous", "stop.steps=4000", "eval.every=0"
    assert gymnasium_return(iterated(*words).policy(which="last"), "Pendulum-v1", 10) > -300


class Valves(Toy):
    """Pays most for a quarter of the way up each range."""

    def __init__(self, space):
        self.action_space = space

    def outcome(self, action):
        low, high = self.action_space.low, self.action_space.high.astype(float)
        share = (action - low)[high > low] / (high - low)[high > low]
        return 3 - float(np.square(share - 0.25).mean()), True


BOXES = [
    spaces.Box(np.float32([[1e4, -3e-3], [7, 0.1]]), np.float32([[3e4, -1e-3], [7, 0.7]])),
    spaces.Box(0.1, 0.7, (), np.float64),
    spaces.Box(-100, 300, (1,), np.int32),
]


@pytest.mark.parametrize("space", BOXES, ids=["matrix", "scalar", "whole"])
@pytest.mark.learns
def test_any_bounded_box_is_learned_in_its_own_units(space):
    # A value far from the best action is checked, so such actions must be tried.
    wide = "collect.epsilon=0.3", "net.hidden=[64,64]"
    policy = iterated(*BRIEF, *wide, "stop.iterations=20", env_fn=lambda: Valves(space)).policy()
    action = policy.act([0])
    assert (action.dtype, action.shape) == (space.dtype, space.shape)
    width = space.high - space.low
    assert np.all(np.abs(action - (space.low + width / 4)) <= 0.06 * width)
    assert policy.value([0], space.high - width / 4) == pytest.approx(3 - 0.5**2, abs=0.06)
    with pytest.raises(nfq.NfqError, match=r"policy\.value"):
        policy.q_values([0])


def run_c(header, rows, width):
    table = ",".join(map(str, rows.ravel().tolist()))
    Path("main.c").write_text(
        f'#include <stdio.h>\n#include "{header}"\nint main(void) {{ float obs[] = {{{table}}}, '
        f"a[NFQ_ACTUATORS]; for (int i = 0; i < {len(rows)}; i++) {{ nfq_act(obs + i * NFQ_INPUTS, "
        'a); for (int j = 0; j < NFQ_ACTUATORS; j++) printf("%.9g ", a[j]); } return 0; }'
    )
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "main.c", "-o", "main"], check=True)
    return np.float32(subprocess.check_output("./main").split()).reshape(len(rows), width)


@pytest.mark.parametrize("space", BOXES, ids=["matrix", "scalar", "whole"])
@pytest.mark.parametrize("gain", [3, 1e4], ids=["inside", "saturated"])
@pytest.mark.learns
def test_a_policy_and_its_exports_agree_and_keep_to_the_bounds(cli, space, gain):
    policy = iterated(*SMALL, *ONCE, env_fn=lambda: Valves(space)).policy()
    policy.params.obs_gain[:] = 1
    actor = policy.network.parts(policy.params.weights)[0]
    policy.network.actor.layers(actor)[-1][0][:] *= gain
    policy.save("policy.npz")
    rows = np.linspace(-3, 3, 20, dtype=np.float32)[:, None]
    expected = policy.predict(rows)[0]
    cli("export", "policy.npz", "--out", "policy.onnx")
    found = [
        expected,
        onnxruntime.InferenceSession("policy.onnx").run(["action"], {"obs": rows})[0],
    ]
    if shutil.which("cc"):
        cli("export", "policy.npz", "--out", "policy.h")
        found.append(run_c("policy.h", rows, space.low.size).reshape(expected.shape))
    for actions in found:
        assert np.all((space.low <= actions) & (actions <= space.high))
        assert np.all(np.abs(actions - expected) <= 1e-3 * (space.high - space.low))
    assert gain > 3 or np.ptp(expected, axis=0).any()


def test_auto_keeps_a_small_grid_and_names_the_other_choice(cli):
    assert "actions=continuous" in cli("train", "env.id=Pendulum-v1", *ONCE, "run_dir=grid")
    assert len(nfq.load_policy("grid").actions) == 5
    many = spaces.Box(0, 1, (6,))
    assert iterated(*ONCE, env_fn=lambda: Valves(many)).config.actions == "continuous"
    with pytest.raises(nfq.NfqError, match=r"15,625 actions.*actions=continuous"):
        train("actions=discrete", env_fn=lambda: Valves(many))
    with pytest.raises(nfq.NfqError, match=r"infinite bound.*real limits"):
        train("actions=continuous", env_fn=lambda: Valves(spaces.Box(0, np.inf, (1,))))
    assert "needs a Box" in cli("train", "actions=continuous", status=2)


@pytest.mark.parametrize(
    "words",
    [*([f"fit.engine={x}"] for x in ENGINES), ["env.history=2", "fit.sparse_inputs=true"]],
    ids=" ".join,
)
def test_a_resumed_run_equals_a_whole_one(words):
    words = "env.id=Pendulum-v1", *SMALL, *QUICK, "num_seeds=2", "eval.every=3", *words
    train(*words, "stop.iterations=4", "run_dir=whole", "collect.workers=0")
    train(*words, "stop.iterations=2", "run_dir=parts", "collect.workers=2")
    nfq.resume("parts", {"stop.iterations": 4, "collect.workers": 0})
    assert_same_checkpoint("whole", "parts")


@pytest.mark.parametrize(
    ("history", "hidden", "steps"), [(0, 64, 200), (5, 128, 200), (130, 128, 800)]
)
def test_the_arithmetic_follows_the_size_of_the_task(history, hidden, steps):
    words = "env.id=Pendulum-v1", "actions=continuous", f"env.history={history}"
    with nfq.Trainer(config_of(*words)) as trainer:
        assert (trainer.config.net.hidden, trainer.config.fit.steps) == ([hidden] * 2, steps)


def test_an_input_that_is_mostly_zero_is_scaled_by_its_size_when_it_is_not():
    rows = random_rows(1, 400, 3, 2, masked=False)
    rows.obs[0, :, 1:] = 0
    rows.obs[0, :4, 1] = 5, -5, 5, -5
    fitter = make_fitter({"fit.sparse_inputs": True}, rows, 2)
    fitter.rescale(np.arange(1))
    assert_allclose(fitter.learner.params.obs_gain[0], [1 / rows.obs[0, :, 0].std(), 0.2, 0], 1e-5)


def test_a_seed_learns_the_same_alone_and_among_others():
    words = toy("Dial"), *SMALL, *QUICK, "stop.iterations=3", "eval.every=0"
    alone, among = iterated(*words, "seed=1"), iterated(*words, "num_seeds=2")
    assert_array_equal(alone.fitter.learner.average[0], among.fitter.learner.average[1])


def test_the_history_holds_the_action_that_was_really_taken():
    policy = iterated(toy("Dial"), *SMALL, *ONCE, "env.history=1").policy()
    policy.act([2])
    policy.took([1, 0.25])
    assert policy.flatten([5]).tolist() == [5, 3, 0.5, -0.5]
    with pytest.raises(nfq.NfqError, match="a finite number for each"):
        policy.took([1])


@pytest.mark.parametrize("engine", ENGINES)
def test_both_losses_and_their_times_are_logged(engine):
    words = toy("Dial"), *SMALL, *ONCE, "profile=true", "fit.k=20", f"fit.engine={engine}"
    record = folder.read_metrics(train(*words, "eval.every=1").run_dir)[0]
    assert record["train/critic_loss"] == record["train/loss"] != record["train/actor_loss"]
    assert min(record["time/actor"], record["time/critics"]) > 0
    assert record["time/actor"] + record["time/critics"] < record["time/fit"]


def test_every_command_takes_a_continuous_run(cli):
    words = "env.id=Pendulum-v1", *SMALL, *ONCE, "eval.every=1"
    first = train(*words, "run_dir=run").policy()
    assert json.loads(cli("eval", "run", "--json", "--episodes", 1))["mean_length"] == 200
    cli("record", "run", "--out", "it.gif", "--steps", 3)
    cli("report", "run", "--out", "page.html")
    cli("tune", *words, "num_seeds=1", "tune.trials=2", "tune.confirm_seeds=1")
    cli("collect", "Pendulum-v1", "--policy", "run", "--steps", 50, "--out", "log.csv")
    log = read_log("log.csv")
    assert_allclose(log.action, first.predict(log.obs)[0], atol=1e-6)

    again = iterated(
        "env.id=Pendulum-v1", *ONCE, "init_from=run", "seed=5", "optimizer.lr=1e-9"
    ).policy()
    assert_allclose(again.predict(log.obs)[0], log.action, atol=1e-4)
    assert again.value(log.obs[0], [1]) == pytest.approx(first.value(log.obs[0], [1]), rel=1e-3)


def plant_log(rows=3000):
    """The best valve setting is 10 + 2x, and the best fan speed 500. The logger is a little off."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, rows)
    valve, fan = 10.5 + 2 * x + 0.5 * rng.normal(size=rows), rng.normal(450, 50, rows)
    reward = -np.square(valve - 10 - 2 * x) - np.square((fan - 500) / 100)
    return pd.DataFrame({"x": x, "fan": fan, "valve": valve, "reward": reward, "terminated": 1})


@pytest.mark.learns
def test_an_actor_improves_on_its_log_and_is_scored(cli):
    plant_log().to_csv("log.csv", index=False)
    words = "data.path=log.csv", "data.action=[valve,fan]", "net.hidden=[32,32]", "fit.gamma=0.5"
    policy = train(*words, "stop.iterations=10", "run_dir=run").policy()
    valve, fan = policy.act({"x": 0.5})
    assert abs(valve - 11) < 0.3
    assert 458 < fan < 520
    score = json.loads(cli("score", "run", "log.csv", "--json"))
    assert score["log_return"] == pytest.approx(-1, abs=0.05)
    assert -0.25 < score["estimate"] < 0.05
    assert score["coverage"] > 0.9
    assert "fan" in cli("data", "log.csv", words[1]).partition("Actions")[2]

    swapped = "data.path=log.csv", "data.action=[fan,valve]", "init_from=run", "optimizer.lr=1e-9"
    again = iterated(*swapped, "fit.gamma=0.5", "stop.iterations=1").policy()
    assert_allclose(again.act([0.5]), [fan, valve], rtol=1e-4)
    assert again.value([0.5], [400, 11]) == pytest.approx(policy.value([0.5], [11, 400]), abs=1e-3)


@pytest.mark.learns
def test_an_actor_stays_near_the_logged_actions():
    # More always pays, but where x is negative the log never went above 2.
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 1], 2000)
    action = np.where(x < 0, rng.uniform(0, 2, 2000), rng.uniform(0, 10, 2000))
    log = {"x": x, "action": action, "reward": action, "terminated": np.ones(2000)}
    words = "net.hidden=[16,16]", "fit.gamma=0.5", "stop.iterations=20"
    trainer = iterated(*words, "num_seeds=7", dataset=log)
    near = [trainer.policy(seed).act([-1]) for seed in range(7)]
    assert isinstance(near[0], float)
    # The logger's mean is 1, and the pull lets the actor go a tenth of the range further.
    assert np.median(near) == pytest.approx(2, abs=0.5)
    free = iterated(*words, "num_seeds=7", "data.support=0", dataset=log)
    assert np.median([free.policy(seed).act([-1]) for seed in range(7)]) > 5


@pytest.mark.parametrize("form", ["vector", "numbered", "json"])
def test_a_vector_of_actions_is_read_in_any_form(form):
    action = np.random.default_rng(0).normal(size=(300, 2)).astype(np.float32)
    columns = {
        "vector": {"action": action},
        "numbered": {"action_0": action[:, 0], "action_1": action[:, 1]},
        "json": {"action": [json.dumps(row.tolist()) for row in action]},
    }[form]
    log = read_log({"x": np.arange(300), "reward": np.zeros(300), **columns})
    assert (log.actuators, log.obs_columns) == (["action_0", "action_1"], ["x"])
    assert_array_equal(log.action, action[:-1])


def test_a_log_of_few_levels_is_continuous_only_when_asked():
    log = {"x": np.arange(9), "action": [0.5, 1, 2] * 3, "reward": np.zeros(9)}
    assert read_log(log).actions == [0.5, 1, 2]
    assert read_log(log, actions="continuous").action[:3].tolist() == [[0.5], [1], [2]]
    with pytest.raises(nfq.NfqError, match="must be finite numbers"):
        read_log(log | {"action": ["a", "b", "c"] * 3}, actions="continuous")


@pytest.mark.learns
def test_a_logs_policy_acts_in_its_environment(cli):
    cli("collect", "toy_envs:Dial-v0", "actions=continuous", "--steps", 500, "--out", "log.csv")
    for run, words in ("alone", ()), ("beside", (toy("Dial"),)):
        train(
            "data.path=log.csv",
            *BRIEF,
            "stop.iterations=5",
            "data.support=0",
            *words,
            f"run_dir={run}",
        )
        assert (
            json.loads(cli("eval", run, toy("Dial"), "--json", "--episodes", 1))["mean_return"]
            > -0.3
        )
    assert nfq.load_policy("beside").act([0]) in gym.make("toy_envs:Dial-v0").action_space
