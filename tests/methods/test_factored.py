"""Actions of several parts: their head, their network, the engines, and what is learned."""

import dataclasses
import itertools

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import space_envs
from gymnasium import spaces as gs
from helpers import ONCE, QUICK, assert_same_checkpoint, config_of, iterated, train
from numpy.testing import assert_allclose, assert_array_equal
from problems import ENGINES, FAST_ENGINES, PLAIN, fit, random_rows
from space_envs import ACTIONS
from tapes import TapeRecorder

import nfq
from nfq.config import replace
from nfq.config.resolve import Facts, resolve
from nfq.engines.fitter import Fitter
from nfq.envs.action_spaces import Asked, describe_actions
from nfq.methods.choice import build_method
from nfq.methods.method import numpy_greedy
from nfq.networks import spline
from nfq.spaces.observations import Spaces

SGD = {"optimizer.name": "sgd", "optimizer.lr": 0.1}


def head_of(space):
    return describe_actions(space, 5, Asked("factored"))


def parts(kind):
    return "env.id=space_envs:Parts-v0", f"env.kwargs.kind={kind}"


def fitter_for(space, settings, rows):
    config = resolve(replace(nfq.Config(), settings), Facts(actions="factored"))
    spaces = Spaces([f"x{at}" for at in range(rows.obs.shape[2])], {}, head_of(space))
    fitter = Fitter(config, build_method(config, spaces), spaces, *rows.mask.shape[1:])
    fitter.add(np.arange(config.num_seeds), rows)
    return fitter


def random_fitter(space, settings, count=150, masked=False):
    head, rng, seeds = head_of(space), np.random.default_rng(0), settings.get("num_seeds", 1)
    action = head.random(rng.random((seeds * count, head.chances)), np.zeros((0, 0)))
    mask = (rng.random((len(action), head.width)) < 0.5) | (head.as_features(action) != 0)
    mask = mask.reshape(seeds, count, -1)[..., : head.width * masked]
    rows = random_rows(seeds, count, 4, 1, False)
    rows = rows._replace(action=action.reshape(seeds, count, -1), mask=mask, next_mask=mask)
    fitter = fitter_for(space, {"fit.gamma": 0.9, "fit.k": 3, **settings}, rows)
    weights = fitter.learner.params.weights
    weights += 0.1 * rng.normal(size=weights.shape).astype(np.float32)
    fitter.learner.average[:] = weights
    return fitter


def test_a_splines_peak_is_its_highest_point():
    coefficients = np.random.default_rng(0).normal(size=(500, spline.COEFFICIENTS))
    basis = spline.basis(np.linspace(-1, 1, 2001))
    assert_allclose(basis.sum(1), 1)
    highest = (coefficients @ basis.T).max(1)
    at_peak = (coefficients * spline.basis(spline.best_amount(coefficients))).sum(1)
    assert_allclose(at_peak, highest, atol=1e-4)
    assert_allclose(spline.peaks(coefficients)[1].max(1), at_peak, atol=1e-12)


@pytest.mark.parametrize("kind", [kind for kind in ACTIONS if kind != "stuck"])
def test_every_action_is_in_the_space_and_is_read_back(kind):
    head, rng = head_of(ACTIONS[kind]), np.random.default_rng(0)
    chances = np.vstack([rng.random((20, head.chances)), np.zeros(head.chances)])
    for row in head.random(chances, np.zeros((0, 0))):
        action = head.decode(row)
        assert ACTIONS[kind].contains(action)
        assert_allclose(head.encode(action), row, atol=1.1e-3)  # one amount is a whole number


@pytest.mark.parametrize("engine", ENGINES)
def test_a_loss_worked_by_hand(engine):
    # The one hidden unit is s. V = 2 s, the first part's scores are (0, s) and its embedding adds 1
    # for value 0, and the second part's scores are (h, -h).
    rows = random_rows(1, 1, 1, 1, False)._replace(action=np.float32([[[0, 1]]]))
    rows.obs[:], rows.next_obs[:], rows.reward[:], rows.discount[:] = 3, 5, 1, 0.5
    settings = {**PLAIN, **SGD, "net.hidden": [1], "fit.k": 1, "fit.engine": engine}
    fitter = fitter_for(gs.MultiDiscrete([2, 2]), settings, rows)
    trunk, value, first, second, embedding = [1, 0], [2, 0], [0, 1, 0, 0], [1, -1, 0, 0], [1, 0, 0]
    fitter.learner.params.weights[0] = [*trunk, *value, *first, *second, *embedding]
    q, target = 6 + (0 - 3) + (-4 - 4), 1 + 0.5 * 10
    assert_allclose(fit(fitter)[0], [(q - target) ** 2 / 2, q, q, q])


@pytest.mark.parametrize("engine", FAST_ENGINES)
@pytest.mark.parametrize("case", range(14))
def test_the_engines_follow_the_reference(engine, case, monkeypatch):
    rng = np.random.default_rng(case)

    def pick(*options):
        return options[rng.integers(len(options))]

    monkeypatch.setattr("nfq.engines.compiled.engine.WORK_PER_THREAD", 1)
    settings = SGD | {
        "num_seeds": pick(1, 2),
        "threads": pick(1, 2),
        "net.hidden": rng.integers(3, 40, pick(1, 2, 3)).tolist(),
        "net.activation": pick("relu", "relu", "tanh", "sigmoid"),
        "net.layer_norm": pick(False, True),
        "net.shrink": pick(1, 0.3),
        "fit.batch_size": pick(None, 7, 200),
        "fit.steps_per_target": pick(1, 2),
        "fit.advantage": pick(0, 0.6),
        "fit.target": pick("average", "current"),
        "fit.value_range": 1,
    }
    space = [*ACTIONS.values(), gs.MultiDiscrete([19, 1])][case % 8]
    problem, results = (pick(1, 17, 301), pick(False, True)), []
    for name in "reference", engine:
        fitter = random_fitter(space, settings | {"fit.engine": name}, *problem)
        start = fitter.learner.params.weights.copy()
        statistics = fit(fitter)
        results.append((fitter.learner.params.weights - start, statistics))
    assert np.abs(results[0][0]).max() > 1e-4
    for expected, found in zip(*results, strict=True):
        assert_allclose(found, expected, atol=3e-7 + 3e-4 * np.abs(expected).max())


@pytest.mark.parametrize("engine", FAST_ENGINES)
@pytest.mark.parametrize("kind", ["selectors", "nested"])
def test_an_engine_acts_as_numpy_does_and_within_the_mask(engine, kind):
    fitter = random_fitter(ACTIONS[kind], {"fit.engine": engine, "num_seeds": 3}, 40, masked=True)
    params, rows, live = fitter.learner.params, fitter.buffer.rows, np.r_[0:37, 85:120]
    obs, mask = np.concatenate(rows.obs)[live], np.concatenate(rows.mask)[live]
    found = fitter.greedy(params, 40)(live, obs, mask)
    assert_allclose(found, numpy_greedy(fitter.method, params, 40)(live, obs, mask), atol=1e-3)
    assert_array_equal(fitter.spaces.head.or_allowed(found, mask), found)


def test_off_the_cpu_a_fit_never_reads_back_and_a_step_can_be_replayed():
    settings, positions = (
        {"fit.engine": "fused", "num_seeds": 2, "fit.batch_size": 32},
        np.arange(2),
    )
    away, replayed, plain = (random_fitter(ACTIONS["nested"], settings, 40, True) for _ in range(3))
    away.config = dataclasses.replace(away.config, device="meta")
    assert away.engine.fit_on_device(away.job(positions, 0)).device.type == "meta"
    replayed.engine.recorder = TapeRecorder()
    assert_array_equal(fit(replayed), fit(plain))


def test_a_random_choice_keeps_to_the_mask_and_leaves_the_later_parts_free():
    head = head_of(gs.Tuple([gs.Discrete(3), gs.Discrete(2), gs.Box(0, 1, (1,))]))
    drawn, mask = np.array([[0.9, -1, 0.25, 0.3]]), head.read_mask(([1, 1, 0], None, None))[None]
    assert head.steer(drawn, mask).tolist() == [[False, True, False, True, True, True]]
    action, is_greedy = head.explore(np.float32([[1, 0, 0.6]]), drawn, mask)
    assert (action.tolist(), is_greedy.tolist()) == ([[1, 0, -0.5]], [False])


def test_a_mask_may_be_nested_as_gymnasium_has_it_or_flat():
    head = head_of(ACTIONS["selectors"])
    nested = (([1, 0, 0], [0, 1, 1, 0]), ([0, 1], [1, 1, 0]))
    flat = [1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0]
    for mask in nested, [*nested[0], *nested[1]], flat:
        assert head.read_mask(mask).tolist() == flat
    assert not head.read_mask([0, 0, 0, *flat[3:]]).any()
    with pytest.raises(nfq.NfqError, match=r"sizes \[3, 4, 2, 3\]"):
        head.read_mask(flat[1:])


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (["env.kwargs.dials=2"], "discrete"),
        (["env.kwargs.dials=2", "actions=factored"], "factored"),
        (["env.kwargs.dials=3"], "factored"),
        (["env.kwargs.dials=3", "actions=discrete"], "discrete"),
        (["env.kwargs.dials=3", "env.history=1"], "discrete"),
        (["env.kwargs.dials=3", "env.kwargs.form=combinations"], "discrete"),
        (["env.kwargs.form=flat", "env.history=1"], "factored"),
    ],
)
def test_a_list_stays_where_it_is_short_or_needed(words, kind):
    assert iterated("env.id=space_envs:Barred-v0", *ONCE, *words).config.actions == kind


@pytest.mark.parametrize("actions", ["discrete", "factored"])
def test_lists_and_parts_take_the_same_masks_and_actions(actions):
    space = gs.Dict(a=gs.Discrete(2), b=gs.MultiDiscrete([2, 3]))
    head, rng = describe_actions(space, 5, Asked(actions)), np.random.default_rng(0)
    only = {"a": [0, 1], "b": ([1, 0], [0, 0, 1])}
    for mask in only, ([0, 1], [1, 0], [0, 0, 1]), [0, 1, 1, 0, 0, 0, 1]:
        assert str(head.decode(head.sample(rng, head.read_mask(mask)))) == str(
            {"a": 1, "b": np.array([0, 2])}
        )
    assert head.read_mask({"a": None, "b": None}).all()
    by_combination = np.arange(12).reshape(2, 2, 3) == 8
    assert head.read_mask(by_combination.tolist()).argmax() == 8
    for action in {"a": 1, "b": [0, 2]}, [1, 0, 2], "[1, 0, 2]":
        assert_array_equal(head.encode(action), head.every_action()[8])


@pytest.mark.parametrize("actions", ["discrete", "factored"])
def test_a_table_of_combinations_is_not_taken_for_a_mask_of_each_choice(actions):
    head = describe_actions(gs.Tuple([gs.Discrete(3)] * 2), 5, Asked(actions))
    assert np.flatnonzero(head.read_mask(np.eye(3).tolist())).tolist() == [0, 4, 8]


@pytest.mark.learns
def test_a_factored_run_starts_a_run_on_a_log_or_with_more_actions():
    def dials(values):
        env = space_envs.Parts()
        env.action_space, env.pay = gs.MultiDiscrete([6, values]), lambda action: action[0] == 2
        return gym.wrappers.TimeLimit(env, 5)

    first = train("stop.steps=700", "fit.gamma=0", "fit.k=8", env_fn=lambda: dials(6))
    log = {
        "obs": np.zeros((36, 2)),
        "action": np.array(first.policy().actions),
        "reward": np.arange(36),
    }
    for given in {"env_fn": lambda: dials(7)}, {"dataset": log}:
        with nfq.Trainer(config_of(f"init_from={first.run_dir}", "data.support=0"), **given) as run:
            assert "factored" in " ".join(run.notes)
            assert str(run.policy().act([0, 0])).startswith("[2")


@pytest.mark.parametrize("kind", ["selectors", "named"])
def test_what_could_be_listed_still_has_its_list(kind, cli):
    listed = iterated(*parts(kind), *ONCE, "actions=discrete").policy()
    result = train(*parts(kind), *ONCE)
    policy, obs = result.policy(), np.float32([0.3, -0.5])
    assert policy.spaces.head.kind == "factored"
    assert str(policy.actions) == str(listed.actions)
    q = policy.q_values(obs)
    assert_allclose(q, [policy.value(obs, action) for action in policy.actions], rtol=1e-5)
    assert str(policy.act(obs)) == str(policy.actions[q.argmax()])
    assert str(policy.act(obs, q < np.median(q))) == str(
        policy.actions[np.where(q < np.median(q), q, -np.inf).argmax()]
    )
    collect = "collect", "space_envs:Parts-v0", "--steps", 60, "--out", "log.csv"
    cli(*collect, "--policy", result.run_dir, "--epsilon", 0.5)
    assert "Verdict" in cli("score", result.run_dir, "log.csv")


def test_a_factored_policy_plays_where_there_are_more_actions(cli, monkeypatch):
    run = train(*parts("named"), *ONCE).run_dir
    monkeypatch.setitem(ACTIONS, "named", gs.Dict(a=gs.Discrete(7, start=1), b=gs.Discrete(7)))
    assert "mean" in cli("eval", run, "--episodes", 1).lower()


@pytest.mark.parametrize("kind", ["switches", "nested", "boxes"])
def test_seeds_workers_resuming_and_the_commands(kind, cli):
    words = *parts(kind), *QUICK, "num_seeds=2", "env.history=1"
    whole = train(*words, "stop.iterations=3", "run_dir=whole")
    train(*words, "stop.iterations=1", "collect.workers=2", "run_dir=parts")
    nfq.resume("parts", {"stop.iterations": 3})
    for seed in 0, 1:
        weights = (nfq.load_policy(run, seed, "last").params.weights for run in ("whole", "parts"))
        assert_array_equal(*weights)
    assert "mean" in cli("eval", "whole", "--episodes", 2).lower()
    cli("record", "whole", "--out", "play.gif")
    cli("collect", "space_envs:Parts-v0", "--policy", "whole", "--steps", 9, "--out", "log.csv")
    assert len(pd.read_csv("log.csv").filter(like="action").dropna()) == 9
    actions, _ = whole.policy().predict(np.zeros((3, 2), np.float32))
    assert all(ACTIONS[kind].contains(action) for action in actions)


def test_a_resumed_run_is_the_same_run():
    words = "env.id=space_envs:Barred-v0", *QUICK, "eval.every=1"
    train(*words, "stop.iterations=4", "run_dir=whole")
    train(*words, "stop.iterations=2", "run_dir=halves")
    nfq.resume("halves", {"stop.iterations": 4})
    assert_same_checkpoint("whole", "halves")


def test_a_warm_start_begins_with_the_same_policy():
    first = train(*parts("mixed"), *ONCE, "net.hidden=[7,9]")
    with nfq.Trainer(config_of(*parts("mixed"), f"init_from={first.run_dir}")) as trainer:
        assert str(trainer.policy().act([0.1, 0.2])) == str(first.policy().act([0.1, 0.2]))
    with pytest.raises(nfq.NfqError, match="does not fit"):
        train(*parts("switches"), f"init_from={first.run_dir}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["net.hidden=[]"], "need a hidden layer"),
        (["actions=discrete"], "Leave out actions=discrete"),
        (["collect.novelty=0.5"], "does not work with factored actions"),
        (["net.paper=true"], "net.paper needs discrete"),
    ],
)
def test_what_cannot_go_with_mixed_actions_is_named(words, message):
    with pytest.raises(nfq.NfqError, match=message):
        train(*parts("mixed"), *words)


def test_a_log_of_mixed_actions_is_refused_with_their_environment(cli):
    cli("collect", "space_envs:Parts-v0", "--steps", 30, "--out", "log.csv")
    message = cli("train", "data.path=log.csv", *parts("mixed"), status=2)
    assert "Factored actions cannot be learned from a log" in message


def test_a_box_of_whole_numbers_offers_them_all_unless_levels_are_set(cli):
    words = "env.id=space_envs:Whole-v0", *ONCE
    result = train(*words)
    assert np.ravel(result.policy().actions).tolist() == list(range(-10, 11))
    assert len(nfq.resume(result.run_dir, {"stop.iterations": 2}).policy().actions) == 21
    assert "among 5 fixed actions" in cli("train", *words, "env.levels=5")


def readings():
    return [np.float32(x) for x in itertools.product((-0.8, -0.4, 0.4, 0.8), repeat=2)]


@pytest.mark.learns
def test_switches_that_only_pay_together_are_learned():
    policy = iterated("env.id=space_envs:Parity-v0", "stop.steps=4000", "fit.gamma=0.5").policy()
    env = space_envs.Parity()
    for env.x in readings():
        assert env.pay(policy.act(env.x))


@pytest.mark.learns
def test_each_choice_gets_its_own_best_amount():
    policy = iterated("env.id=space_envs:Gears-v0", "stop.steps=5000", "fit.gamma=0.5").policy()
    env, errors = gym.make("space_envs:Gears-v0").unwrapped, []
    for env.x in readings():
        assert policy.act(env.x)["gear"] == (env.x[1] > 0)
        for gear in 0, 1:
            action = policy.act(env.x, {"gear": np.arange(2) == gear, "throttle": None})
            errors.append((gear == (env.x[1] > 0)) - env.pay(action))
    assert np.mean(errors) < 0.1  # the best throttle for the other gear would have 0.72


@pytest.mark.learns
def test_values_under_masks_are_true_without_the_mask():
    policy = iterated("env.id=space_envs:Barred-v0", "stop.steps=4000", "fit.gamma=0").policy()
    env = space_envs.Barred()
    for env.x in readings():
        action = policy.act(env.x, env.info()["action_mask"])
        assert action.tolist() == (env.allowed().sum(1) - 1).tolist()
        assert policy.value(env.x, action) == pytest.approx(action.mean(), abs=0.15)
