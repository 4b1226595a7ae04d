import dataclasses

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ENGINES, FAST_ENGINES, PLAIN, fit, make_fitter, random_fitter

from nfq.base.errors import InputError
from nfq.base.threads import in_threads
from nfq.engines import fused
from nfq.engines.compiled import support
from nfq.engines.compiled.layers import tanh
from nfq.engines.job import Job
from nfq.networks.dense import Dense
from nfq.networks.network import forward
from nfq.replay.rows import empty_rows

SGD = {"optimizer.name": "sgd", "optimizer.lr": 0.1}


def random_case(case, monkeypatch):
    """Its chunks may be tiny, and its threads share out even the least work."""
    rng = np.random.default_rng(case)

    def pick(*options):
        return options[rng.integers(len(options))]

    monkeypatch.setattr(fused, "CPU_CHUNK_FLOATS", pick(1, 2**22))
    monkeypatch.setattr("nfq.engines.compiled.engine.WORK_PER_THREAD", 1)
    monkeypatch.setattr("nfq.engines.compiled.actor_critic_engine.WORK_FOR_TWO_TEAMS", 1)
    return rng, pick


def assert_same_learning(engine, settings, iterations=2, tolerance=2e-5, **problem):
    results = []
    for name in "reference", engine:
        fitter = random_fitter({**settings, "fit.engine": name}, **problem)
        start = fitter.learner.params.weights.copy()
        statistics = fit(fitter, iterations)
        learner = fitter.learner
        results.append((learner.params.weights - start, learner.average - start, statistics))
    assert np.abs(results[0][0]).max() > 1e-4
    for expected, found in zip(*results, strict=True):
        assert_allclose(found, expected, atol=3e-7 + tolerance * np.abs(expected).max())


@pytest.mark.parametrize("engine", ENGINES)
def test_one_step_worked_by_hand(engine):
    # Q(s) = (1 * s, 2 * s). Row 0 bootstraps, row 1 terminated.
    rows = empty_rows((1, 2), 1, 0)
    rows.obs[0, :, 0], rows.next_obs[0, :, 0] = [1, 2], [3, 5]
    rows.action[0], rows.reward[0], rows.discount[0] = [0, 1], [1, 7], [0.5, 0]
    settings = {**PLAIN, **SGD, "net.hidden": [], "fit.k": 1, "fit.engine": engine}
    fitter = make_fitter(settings, rows, 2)
    fitter.learner.params.weights[0] = [1, 2, 0, 0]
    # Targets 1 + 0.5 * 6 = 4 and 7; values 1 and 4; both errors are -3.
    assert_allclose(fit(fitter)[0], [4.5, 2.5, 1, 4])
    assert_allclose(fitter.learner.params.weights[0], [1.15, 2.3, 0.15, 0.15], rtol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("weight", "target"), [(100, 1 + 0.5 * 2.2), (-100, 1 + 0.5 * -0.2)])
def test_a_next_value_is_clipped_to_what_the_rewards_allow(engine, weight, target):
    # Reward 1 for ever is worth 2, and the one ending 0. A tenth of slack makes that -0.2 to 2.2.
    rows = empty_rows((1, 2), 1, 0)
    rows.next_obs[:], rows.reward[0], rows.discount[0] = 1, [1, 0], [0.5, 0]
    settings = {"net.hidden": [], "fit.k": 1, "fit.gamma": 0.5, "fit.slack": 0.1}
    fitter = make_fitter({**PLAIN, **settings, "fit.engine": engine}, rows, 1)
    fitter.learner.params.weights[0] = [weight, 0]
    assert fit(fitter)[0, 0] == pytest.approx(target**2 / 4)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_masked_action_never_enters_a_target(engine):
    rows = empty_rows((1, 1), 1, 2)
    rows.obs[:], rows.next_obs[:], rows.discount[:], rows.mask[:] = 1, 3, 1, True
    rows.next_mask[0, 0] = [True, False]
    fitter = make_fitter({**PLAIN, "net.hidden": [], "fit.k": 1, "fit.engine": engine}, rows, 2)
    fitter.learner.params.weights[0] = [1, 100, 0, 0]
    assert fit(fitter)[0, 0] == pytest.approx((1 - 3) ** 2 / 2)


@pytest.mark.parametrize("engine", FAST_ENGINES)
@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
@pytest.mark.parametrize("hidden", [[], [1], [5, 5], [33, 7, 18], [64, 64]])
@pytest.mark.parametrize("layer_norm", [False, None])
def test_one_gradient_matches_autograd(engine, activation, hidden, layer_norm):
    settings = {**PLAIN, **SGD, "optimizer.lr": 1, "fit.k": 1, "num_seeds": 2}
    settings |= {"net.hidden": hidden, "net.activation": activation, "net.layer_norm": layer_norm}
    assert_same_learning(engine, settings, iterations=1, tolerance=3e-6)


@pytest.mark.parametrize("engine", FAST_ENGINES)
@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "rprop", "sgd"])
@pytest.mark.parametrize("recipe", [{}, PLAIN], ids=["default", "book"])
def test_a_few_steps_of_every_optimizer(engine, optimizer, recipe):
    settings = {**recipe, "optimizer.name": optimizer, "num_seeds": 2, "net.hidden": [9, 6]}
    assert_same_learning(engine, settings, tolerance=1e-3)


@pytest.mark.parametrize("engine", FAST_ENGINES)
@pytest.mark.parametrize("case", range(24))
def test_random_combinations_of_options(engine, case, monkeypatch):
    rng, pick = random_case(case, monkeypatch)
    settings = SGD | {
        "num_seeds": pick(1, 1, 3),
        "threads": pick(1, 2, 3),
        "net.hidden": rng.integers(1, 20, pick(1, 2, 3)).tolist(),
        "net.shrink": pick(1, 0.3),
        "fit.batch_size": pick(None, None, 7, 200),
        "fit.steps_per_target": pick(1, 3),
        "fit.advantage": pick(0, 0.6),
        "fit.average": pick(0, 0.8),
        "fit.anneal_steps": pick(0, 5),
        "fit.target": pick("average", "current"),
        "fit.batch_share": pick(1, 0.2),
        "net.layer_norm": pick(False, None),
        "optimizer.weight_decay": pick(0, 0.1),
    }
    problem = {"count": pick(1, 17, 301, 512), "features": pick(1, 4, 11), "actions": pick(1, 2, 7)}
    assert_same_learning(engine, settings, masked=pick(False, True), **problem)


@pytest.mark.parametrize("optimizer", ["sgd", "rprop", "adam"])
@pytest.mark.parametrize("batch", [None, 40])
@pytest.mark.parametrize("engine", FAST_ENGINES)
def test_the_papers_network(engine, optimizer, batch):
    settings = {**PLAIN, "net.paper": True, "net.hidden": [5, 5], "net.activation": "sigmoid"}
    settings |= {"optimizer.name": optimizer, "fit.batch_size": batch, "fit.steps_per_target": 2}
    settings |= {"fit.scale": True, "fit.slack": 0, "num_seeds": 2}
    assert_same_learning(engine, settings, masked=True, tolerance=1e-3)


@pytest.mark.parametrize("engine", ENGINES)
def test_seeds_left_out_are_untouched_and_do_not_affect_the_rest(engine):
    settings = {**SGD, "num_seeds": 3, "fit.engine": engine, "fit.batch_size": 32}
    together, alone = random_fitter(settings), random_fitter(settings)
    before = alone.learner.params.weights.copy()
    together.buffer.rows.reward[0] = np.nan
    with np.errstate(all="ignore"):
        fit(together)
    fit(alone, seeds=[1])
    assert np.isnan(together.learner.params.weights[0]).any()
    assert_allclose(alone.learner.params.weights[1], together.learner.params.weights[1], atol=1e-6)
    assert_array_equal(alone.learner.params.weights[[0, 2]], before[[0, 2]])


@pytest.mark.parametrize("engine", FAST_ENGINES)
def test_threads_repeat_bit_for_bit(engine):
    settings = {**PLAIN, "fit.engine": engine, "threads": 2, "net.hidden": [64, 64]}
    first, second = (random_fitter(settings, count=1024) for _ in range(2))
    fit(first), fit(second)
    assert_array_equal(first.learner.params.weights, second.learner.params.weights)
    assert all(array.dtype == np.float32 for array in (*first.learner.params, *first.learner[1:]))


@pytest.mark.parametrize("engine", FAST_ENGINES)
@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
def test_an_engines_actor_picks_the_best_allowed_action(engine, activation):
    settings = {"fit.engine": engine, "num_seeds": 3, "net.activation": activation}
    fitter = random_fitter(settings, count=40, masked=True)
    nets, rows = fitter.learner.params, fitter.buffer.rows
    values = np.where(rows.mask, forward(fitter.network, nets, rows.obs), -np.inf).reshape(120, 3)
    live = np.r_[0:37, 85:120]
    actor = fitter.greedy(nets, 40)
    found = actor(live, rows.obs.reshape(120, -1)[live], rows.mask.reshape(120, 3)[live])
    assert_array_equal(found, values[live].argmax(1))


def test_the_compiled_tanh_is_as_good_as_float32():
    x = np.float32(np.r_[np.linspace(-12, 12, 20_001), 10.0 ** np.arange(-30, 30)])
    found = numba.njit(lambda values: [tanh(value) for value in values])(x)
    assert_allclose(found, np.tanh(x.astype(float)), rtol=5e-7)


def test_auto_takes_the_kernels_only_for_what_they_name(monkeypatch):
    choice = random_fitter({}).choice
    assert (choice.name, choice.threads) == ("compiled", 1)
    assert random_fitter({"net.paper": True}).choice.name == "fused"
    monkeypatch.setattr(support, "FIT_KEYS", support.FIT_KEYS - {"advantage"})
    assert random_fitter({}).choice.name == "fused"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fit.engine": "compiled", "net.paper": True}, "cannot train this network"),
        ({"fit.engine": "compiled", "device": "cuda"}, "CPU only"),
        ({"fit.cuda_graph": True, "device": "cuda", "fit.engine": "reference"}, "the fused"),
        ({"device": "cuda:99"}, "CUDA GPUs"),
    ],
)
def test_an_engine_that_cannot_do_the_job_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        random_fitter(settings)


@pytest.mark.parametrize("engine", ENGINES)
def test_annealing_weight_decay_and_averaging_worked_by_hand(engine):
    # Q is the bias b, and the one row ends with reward 10, so the gradient is b - 10.
    rows = empty_rows((1, 1), 1, 0)
    rows.reward[:] = 10
    settings = {**PLAIN, **SGD, "net.hidden": [], "fit.k": 1, "fit.engine": engine}
    settings |= {"fit.anneal_steps": 1, "optimizer.weight_decay": 2, "fit.average": 0.6}
    fitter = make_fitter(settings, rows, 1)
    fitter.learner.params.weights[0] = fitter.learner.average[0] = [0, 5]
    fit(fitter, iterations=2)
    # Step 1 has the rate 0.1: b = 5 * 0.8 + 0.1 * 5 = 4.5, and the average moves 40% to 4.8.
    # Step 2 has half of each: b = 4.5 * 0.9 + 0.05 * 5.5 = 4.325, and the average moves 20%.
    assert fitter.learner.params.weights[0, 1] == pytest.approx(4.325)
    assert fitter.learner.average[0, 1] == pytest.approx(4.705)


@pytest.mark.parametrize("engine", ENGINES)
def test_advantage_learning_and_shrinking_worked_by_hand(engine):
    # The outputs 1 and 5 shrink to 2 and 4. Action 0 pays 1 and ends: 1 - 0.5 * (4 - 2) = 0.
    rows = empty_rows((1, 1), 1, 0)
    rows.reward[:] = 1
    settings = {**PLAIN, **SGD, "net.hidden": [], "fit.k": 1, "fit.engine": engine}
    fitter = make_fitter(settings | {"net.shrink": 0.5, "fit.advantage": 0.5}, rows, 2)
    fitter.learner.params.weights[0] = [0, 0, 1, 5]
    assert_allclose(fit(fitter)[0], [2, 2, 2, 2])
    # The error of 2 reaches the outputs in the shares 0.75 and 0.25.
    assert_allclose(fitter.learner.params.weights[0], [0, 0, 0.85, 4.95], rtol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("target", "error"), [("average", 1), ("current", 3)])
def test_the_target_network_worked_by_hand(engine, target, error):
    # Q is the bias: 6 now, and 10 on average. The target is half of one or the other.
    rows = empty_rows((1, 1), 1, 0)
    rows.discount[:] = 0.5
    settings = {**PLAIN, "net.hidden": [], "fit.k": 1, "fit.engine": engine}
    fitter = make_fitter(settings | {"fit.average": 0.5, "fit.target": target}, rows, 1)
    fitter.learner.params.weights[0], fitter.learner.average[0] = [0, 6], [0, 10]
    assert fit(fitter)[0, 0] == pytest.approx(error**2 / 2)


def test_layer_norm_worked_by_hand():
    # The units 0, 3 and 6 become -1.22, 0 and 1.22, and ReLU keeps the last.
    network = Dense(1, (3,), 1, "relu", layer_norm=True)
    weights = np.float32([[0, 1, 2, 0, 0, 0, 1, 1, 1, 0]])
    assert network.apply(weights, np.float32([[[3]]])).item() == pytest.approx(1.5**0.5)


@pytest.mark.parametrize(("rows", "batch"), [(20, 20), (256, 32), (2200, 64), (9000, 128)])
def test_minibatches_grow_with_the_buffer(rows, batch):
    job = Job(random_fitter({}).config, np.arange(1), rows, 0, np.zeros((1, 2)))
    assert job.minibatches(0).shape[1] == batch


@pytest.mark.parametrize("engine", FAST_ENGINES)
@pytest.mark.parametrize("case", range(20))
def test_an_actor_and_its_critics_with_random_options(engine, case, monkeypatch):
    rng, pick = random_case(case, monkeypatch)
    settings = SGD | {
        "actions": "continuous",
        "collect.steps": pick(0, 1),  # on a fixed batch, the actor is pulled to the logged actions
        "num_seeds": pick(1, 1, 2),
        "threads": pick(1, 2, 3, 4),
        "net.hidden": rng.integers(3, 20, pick(0, 1, 2, 3)).tolist(),
        "net.activation": pick("relu", "tanh"),
        "net.layer_norm": pick(False, True),
        "optimizer.lr": 0.02,
        "fit.value_range": 1,
        "fit.batch_size": pick(None, 7, 201),
        "fit.steps_per_target": pick(1, 3),
        "fit.target": pick("average", "current"),
        "fit.huber": pick(0, 0.03),
        "fit.recency": pick(1, 2),
    }
    problem = {"count": pick(1, 17, 301), "features": pick(1, 4, 11), "actions": pick(1, 2, 7)}
    assert_same_learning(engine, settings, tolerance=1e-4, **problem)


@pytest.mark.parametrize("target", ["average", "current"])
@pytest.mark.parametrize("batch_size", [None, 100])
@pytest.mark.parametrize("busy_targets", [0, 2, 5])
def test_the_second_team_changes_nothing_whenever_it_joins(
    target, batch_size, busy_targets, monkeypatch
):
    settings = {"actions": "continuous", "fit.k": 5, "fit.steps_per_target": 3}
    settings |= {"net.hidden": [64, 64], "fit.target": target, "fit.batch_size": batch_size}
    alone, helped = (random_fitter(settings | {"threads": x}, count=101) for x in (1, 2))
    expected = alone.engine.fit(alone.job(np.arange(1), 0))

    job, threads = helped.job(np.arange(1), 0), []

    def counted(work, count, stopping=None):
        if not stopping:  # otherwise they are the seeds' threads
            threads.append(count)
        if len(threads) == busy_targets:
            job.simulating.clear()
        in_threads(work, count, stopping)

    monkeypatch.setattr("nfq.engines.compiled.engine.in_threads", counted)
    job.simulating.set()
    assert_array_equal(helped.engine.fit(job), expected)
    assert threads == [1] * busy_targets + [2] * (busy_targets < 5)
    assert_array_equal(helped.learner.params.weights, alone.learner.params.weights)
    assert_array_equal(helped.learner.average, alone.learner.average)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_actor_and_its_critics_worked_by_hand(engine):
    # The actor's output is its bias, 0.5. The critics are 2a + 1 and 4a, whatever the state.
    rows = empty_rows((1, 1), 1, 0)._replace(action=np.float32([[[-0.5]]]))
    rows.reward[:], rows.discount[:] = 1, 0.5
    settings = {**PLAIN, **SGD, "net.hidden": [], "fit.k": 1, "fit.engine": engine}
    fitter = make_fitter(
        settings
        | {
            "collect.steps": 0,
            "fit.huber": 3,
            "fit.actor_rate": 0.5,
            "fit.target_noise": 0,
            "fit.value_range": 1,
        },
        rows,
        1,
    )
    fitter.learner.params.weights[0] = [0, 0.5, 0, 2, 1, 0, 4, 0]
    action = np.tanh(0.5)
    target = 1 + 0.5 * min(2 * action + 1, 4 * action)
    errors = np.array([0, -2]) - target
    critics_loss = errors[0] ** 2 / 2 + 3 * (abs(errors[1]) - 3 / 2)  # the second is beyond 3
    # The slope is 2, the pull 5, and the cost of saturation 0.01.
    actor_loss = 2 * (0.01 * 0.5**2 + 5 * (action + 0.5) ** 2) / 2 - (2 * action + 1)
    gradient = (2 * 5 * (action + 0.5) - 2) * (1 - action**2) + 2 * 0.01 * 0.5
    assert_allclose(fit(fitter)[0], [critics_loss, 0, 0, 0, actor_loss], rtol=1e-5)
    first, second = 0.1 * errors.clip(-3, 3)
    expected = [0, 0.5 - 0.05 * gradient, 0, 2 + first / 2, 1 - first, 0, 4 + second / 2, -second]
    assert_allclose(fitter.learner.params.weights[0], expected, rtol=1e-4)


def test_recency_favours_the_newest_rows_of_a_ring():
    settings = make_fitter(
        {"fit.recency": 2, "fit.batch_size": 100}, empty_rows((1, 1), 1, 0), 1
    ).config
    job = Job(settings, np.array([0]), 1000, 0, np.zeros((1, 2)), newest=99)
    ages = (99 - job.minibatches(0)) % 1000
    assert (ages < 250).mean() == pytest.approx(0.5, abs=0.02)
    assert ages.max() > 990

    beside_a_log = dataclasses.replace(job, newest=599, kept=500).minibatches(0)
    assert (beside_a_log < 500).mean() == pytest.approx(1 - 0.5**0.5, abs=0.02)
    assert (beside_a_log >= 850).mean() == pytest.approx(0.25**0.5 - 0.1**0.5, abs=0.02)


def test_target_noise_has_the_size_that_was_asked_for():
    settings = {"actions": "continuous", "fit.target_noise": 0.1, "fit.batch_size": None}
    fitter = random_fitter(settings, count=20_000, actions=2)
    noise, later = (fitter.job(np.arange(1), iteration).extras[0][0] for iteration in range(2))
    # A tenth of the range from -1 to 1, cut at 2.5 standard deviations, which takes off 1%.
    assert_allclose(noise.std(0), 0.198, rtol=0.02)
    assert np.abs(noise).max() == pytest.approx(0.5)
    assert abs(np.corrcoef(noise.T)[0, 1]) < 0.03
    assert not np.array_equal(noise, later)


@pytest.mark.parametrize("engine", ENGINES)
def test_target_noise_reaches_the_targets(engine):
    # The actor gives 0, and both critics are the action. So each target is its row's noise.
    rows = empty_rows((1, 4000), 1, 0)._replace(action=np.zeros((1, 4000, 1), np.float32))
    rows.discount[:] = 1
    settings = {**PLAIN, "net.hidden": [], "fit.k": 1, "fit.engine": engine, "fit.huber": 0}
    fitter = make_fitter(settings | {"fit.target_noise": 0.1}, rows, 1)
    fitter.learner.params.weights[0] = fitter.learner.average[0] = [0, 0, 0, 1, 0, 0, 1, 0]
    assert fit(fitter)[0, 0] == pytest.approx(0.198**2, rel=0.1)
