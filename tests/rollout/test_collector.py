import numpy as np
import pytest
from helpers import QUICK, config_of, iterated, toy, train
from numpy.testing import assert_allclose, assert_array_equal

import nfq
from nfq.replay.rows import empty_rows, join_steps
from nfq.rollout.evaluate import Episodes, play_episodes, to_the_end
from nfq.rollout.exploration import Exploration
from nfq.spaces.enumerated import Enumerated


@pytest.mark.parametrize("steps", [12, 13, 1])
def test_no_reset_step_is_stored_and_a_reused_array_is_copied(steps):
    words = toy("Counter"), *QUICK, f"collect.steps={steps}", "collect.num_envs=2", "fit.n_step=1"
    with nfq.Trainer(config_of(*words)) as trainer:
        records = [trainer.iterate()[0] for _ in range(3)]
    buffer = trainer.fitter.buffer
    obs, next_obs = (x[0, : buffer.size(0), 0] for x in (buffer.rows.obs, buffer.rows.next_obs))
    assert len(obs) == 3 * steps
    assert_array_equal(next_obs, obs + 1)
    assert set(next_obs) == {1, 2, 3}
    assert records[-1]["rollout/ep_len_mean"] == 3


def test_float64_is_cast_on_entry():
    trainer = iterated(toy("Noisy"), *QUICK, "stop.iterations=1")
    arrays = *trainer.fitter.buffer.rows, *trainer.fitter.learner.params
    assert {array.dtype for array in arrays if array.dtype.kind == "f"} == {np.dtype("float32")}
    assert trainer.policy().q_values(np.zeros(1)).dtype == np.float32


@pytest.mark.parametrize(("fault", "field"), [("obs", "obs_0"), ("reward", "reward")])
@pytest.mark.parametrize("value", ["nan", "-inf", "1e39"])
def test_a_value_that_does_not_fit_is_named_and_the_run_is_kept(fault, field, value):
    kwargs = f"env.kwargs={{fault:{fault},value:'{value}'}}"
    with pytest.raises(nfq.NfqError, match=f"step 50 of seed 0 .*{field} is -?(nan|inf)"):
        train(toy("Faulty"), kwargs, *QUICK, "collect.num_envs=1", "run_dir=run")
    assert np.isfinite(nfq.load_policy("run").q_values([0])).all()
    open("cured", "w").close()
    assert nfq.resume("run", {"stop.steps": 120}).summary["iterations"] == 3


def test_each_evaluation_episode_counts_once():
    with nfq.Trainer(config_of(toy("ShortOrLong"))) as trainer:
        playing = play_episodes(
            trainer.source.envs.stepper,
            lambda slots, *_: 0 * slots,
            np.array([[0, 1]]),
            np.array([2]),
            1000,
            pause_every=7,
        )
        played = to_the_end(playing)
    assert played.lengths.mean() == played.returns.mean() == 51


def test_an_endless_evaluation_is_capped_and_reported(cli):
    with pytest.warns(RuntimeWarning, match="eval.max_steps=30"):
        result = train(toy("Endless"), *QUICK, "stop.iterations=1", "eval.max_steps=30")
    assert result.summary["seeds"][0]["best_return"] == 30
    assert "2 episodes were cut" in cli("eval", result.run_dir, "--episodes", 2)


def test_solved_takes_a_hundred_episodes():
    words = toy("ShortOrLong"), *QUICK, "eval.episodes=1", "stop.iterations=8", "stop.reward=90"
    seed = train(*words).summary["seeds"][0]
    assert seed["solved_at"] is None
    assert 35 < seed["best_return"] < 70  # a lucky single episode would say 100


@pytest.mark.parametrize(
    ("means", "solved"),
    [
        ([480], True),
        ([477], True),
        ([476.9, 474], False),
        ([476, 474], False),
        ([476, 480], True),
        ([476, 476, 476, 475], True),
    ],
)
def test_a_narrow_pass_must_be_repeated(means, solved):
    episodes = iter([500] * 10 + [mean + gap for mean in means for gap in [-10, 10] * 50])
    metrics, trainer = assess(episodes)  # each test has a standard error of 1
    assert metrics["eval/mean_reward"] == pytest.approx(means[-1])
    assert trainer.finished == solved


def test_a_test_ends_once_it_cannot_pass():
    episodes = iter([500] * 10 + [20] * 100)
    _, trainer = assess(episodes)
    assert not trainer.finished
    assert len(list(episodes)) == 75


def assess(episodes):
    def play(_, keys, counts, pause_every):
        returns = np.fromiter(episodes, float, keys.size).reshape(keys.shape)
        yield keys.size
        return Episodes(returns, returns, np.ones_like(keys), 0 * returns, 0 * returns)

    with nfq.Trainer(config_of(*QUICK, "eval.episodes=10")) as trainer:
        trainer.source.envs.play = play
        return trainer.iterate()[0], trainer


@pytest.mark.parametrize("hold", [1, 16])
def test_the_share_of_random_steps_is_epsilon(hold):
    choice = Exploration(0.3, hold).plan(np.random.default_rng(0), 100_000, Enumerated([0, 1]))
    explore = choice >= 0
    assert explore.mean() == pytest.approx(0.3, abs=0.02)
    assert (np.diff(choice[explore]) == 0).any() == (hold > 1)


@pytest.mark.parametrize(
    ("words", "first"),
    [
        ([], (0.3, 32)),
        (["env.single=true"], (0.2, 1)),
        (["env.history=4"], (0.2, 1)),  # no longer small
        (["collect.hold=1"], (0.3, 1)),
        (["collect.max_epsilon=0.15", "collect.early_hold=2"], (0.15, 2)),
    ],
)
def test_a_small_continuous_task_starts_boldly_and_ends_as_any_other(words, first):
    with nfq.Trainer(config_of("env.id=Pendulum-v1", "actions=continuous", *words)) as trainer:
        collect = trainer.config.collect
    assert Exploration.after(1000, collect, is_blind=False)[:2] == first
    assert Exploration.after(2000, collect, is_blind=False)[:2] == (0.1, 1)


def test_joined_rows_stop_at_the_end_of_an_episode():
    rows = empty_rows((1, 4), 1, 0)
    rows.reward[0], rows.discount[0] = [1, 2, 4, 8], [0.5, 0.5, 0, 0.5]
    rows.next_obs[0, :, 0] = [10, 20, 30, 40]
    joined = join_steps(rows, np.array([[True, True, False, False]]), 2)
    assert_allclose(joined.reward[0], [2, 4, 4, 8])
    assert_allclose(joined.discount[0], [0.25, 0, 0, 0.5])
    assert_allclose(joined.next_obs[0, :, 0], [20, 30, 30, 40])


def exploration_rates(*words):
    with nfq.Trainer(config_of(*QUICK, "eval.every=0", *words)) as trainer:
        return [trainer.iterate()[0]["rollout/exploration_rate"] for _ in range(4)]


def test_epsilon_falls_from_one_over_epsilon_steps():
    words = toy("Noisy"), "collect.epsilon=0.2", "collect.epsilon_steps=80"
    assert exploration_rates(*words) == pytest.approx([1, 0.6, 0.2, 0.2])


@pytest.mark.parametrize(
    ("env", "search", "rate"),
    [("Counter", 8, 1), ("Counter", 0, 0.2), ("Noisy", 8, 0.2), ("Chain", 8, 0.2)],
)
def test_the_search_lasts_while_no_step_is_better_than_another(env, search, rate):
    words = toy(env), f"collect.search={search}", "collect.epsilon=0.2", "collect.epsilon_steps=0"
    assert exploration_rates(*words) == pytest.approx([0.2, rate, rate, rate])


def test_the_search_holds_its_actions():
    words = toy("Endless"), *QUICK, "collect.steps=2000", "collect.num_envs=1", "eval.every=0"
    trainer = iterated(*words, "collect.search=32", "stop.iterations=2")
    searching = trainer.fitter.buffer.rows.action[0, 2000:4000]
    # Holds are log-uniform from 1 to 32, about 8.7 steps, and half repeat the action before.
    assert np.mean(np.diff(searching) != 0) == pytest.approx(0.5 / 8.7, rel=0.3)


def test_the_search_goes_on_while_only_the_actions_have_costs():
    words = toy("Offset"), "collect.epsilon=0.2", "collect.epsilon_steps=0", "collect.steps=200"
    assert exploration_rates(*words) == pytest.approx([0.2, 1, 1, 1])


@pytest.mark.parametrize("cut", [True, False])
def test_a_row_of_several_steps_ends_before_an_exploring_action(cut):
    words = toy("Endless"), "collect.num_envs=1", f"fit.cut_returns={cut}"
    with nfq.Trainer(config_of(*words)) as trainer:
        rows, follows, *_ = trainer.source.envs.collector.collect(
            np.array([0]), lambda slots, *_: 0 * slots, 0, [Exploration(0.5, 1)]
        )
    assert rows.action.any()
    assert_array_equal(follows[0, :-1], rows.action[0, 1:] == 0 if cut else True)


def test_a_fault_names_its_step_among_several_environments():
    # The first of four environments fails at its 50th step, which is the tenth of its episode.
    words = toy("Faulty"), "env.kwargs={fault:reward,value:nan}", "collect.workers=0"
    with pytest.raises(nfq.NfqError, match=r"^At step 197 of seed 0 \(step 10 of its episode\)"):
        train(*words)
