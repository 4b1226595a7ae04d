"""What evaluation costs, and whether its figures are true."""

import json

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONCE, QUICK, config_of, iterated, toy, train
from toy_envs import Toy

import nfq
from nfq.base.seeding import Purpose
from nfq.rollout.evaluate import Episodes
from nfq.run import folder
from nfq.sources.simulator.budget import exactly
from nfq.tools.tune import merit

CHEAP = "fit.k=1", "fit.steps_per_target=1", "collect.workers=0"


@pytest.fixture
def brief_closing():
    """In place of conftest's: these tests are about the real budget."""


@pytest.mark.learns
def test_the_best_return_is_not_the_luckiest_check():
    words = toy("Lottery"), *CHEAP, "collect.steps=40", "stop.iterations=60"
    result = train(*words)
    assert max(x["eval/mean_reward"] for x in folder.read_metrics(result.run_dir)) >= 0.6
    assert abs(result.summary["seeds"][0]["best_return"]) < 0.1
    assert abs(merit(config_of(*words))[0]) < 0.1


@pytest.mark.parametrize(("sign", "best", "last"), [(1, 4, 4), (-1, 4, -4)])
def test_new_episodes_decide_between_the_best_and_the_last_policy(sign, best, last):
    trainer = iterated(toy("Offset"), *ONCE, *CHEAP, "net.hidden=[]")
    progress = trainer.progress
    progress.last.weights[0] = [0, 0, 0, sign, 0, -sign]
    progress.best.weights[0] = -progress.last.weights[0]
    trainer.evaluator.finish()
    assert (progress.final.best[0], progress.final.last[0]) == (best, last)
    assert trainer.policy().act([0]) == -1
    assert progress.final.random[0] == pytest.approx(0, abs=0.4)
    assert progress.final.constant[0] == 4


@pytest.mark.filterwarnings("ignore:Evaluation episodes are being cut")
@pytest.mark.parametrize("length", [4, 200, None, "rarely endless"])
@pytest.mark.parametrize("steps", [512, 7680, 12_800])
def test_evaluation_is_counted_and_takes_no_more_than_training(length, steps):
    taken = []

    class Counted(Toy):
        def reset(self, **options):
            first = super().reset(**options)
            is_long = self.np_random.random() < 0.1
            self.length = 3 if length == "rarely endless" and not is_long else length
            return first

        def outcome(self, action):
            taken.append(action)
            return 1.0, self.count[0] == self.length

    with nfq.Trainer(config_of(*CHEAP, f"stop.steps={steps}"), Counted) as trainer:
        taken.clear()
        while not trainer.finished:
            (record,) = trainer.iterate()
            assert record["eval/mean_reward"] >= 1
            assert len(taken) - record["step"] <= record["step"] / 2 + 4000
        trainer.finish()
    is_short = steps < 10_000 or length not in (4, 200)  # beside its episodes
    allowance = 10_000 if is_short else 0
    assert trainer.progress.eval_steps[0] == len(taken) - steps <= steps + allowance


def test_the_summary_and_the_last_lines_give_the_evaluation_steps(cli):
    out = cli("train", toy("OneState"), *ONCE, "eval.every=1", "run_dir=run")
    # Two episodes of five steps each for the check, the best policy, random play and a constant
    # action. One more is the trial of that action.
    assert folder.read_summary("run")["seeds"][0]["eval_steps"] == 45
    assert "after 40 steps and 45 evaluation steps" in out


def test_a_seeds_figures_are_the_same_alone_and_among_others():
    words = toy("Noisy"), *CHEAP, "stop.iterations=4"
    alone, among = train(*words, "seed=2"), train(*words, "num_seeds=3")
    assert alone.summary["seeds"][0] == among.summary["seeds"][2]


def test_means_and_errors_leave_out_episodes_that_were_not_played():
    returns, lengths = np.array([[1.0, 0, 3], [0, 0, 6]]), np.array([[5, 0, 5], [1, 1, 1]])
    played = Episodes(
        returns, returns, lengths, lengths < 0, np.where(returns == 6, np.nan, returns == 1)
    )
    assert played.success_rate.tolist() == [0.5, 0]
    assert played.mean(returns).tolist() == [2, 2]
    assert played.standard_error(returns) == pytest.approx([0.5**0.5, (8 / 3) ** 0.5])


def test_each_purpose_has_episodes_of_its_own():
    play = iterated(toy("Lottery"), *ONCE, *CHEAP).evaluator.arena.play
    purposes = Purpose.CHECK_EPISODE, Purpose.FINAL_EPISODE, Purpose.REPORT_EPISODE
    draws = {play(None, np.array([0]), x, exactly(40)).returns.tobytes() for x in purposes}
    assert len(draws) == 3


@pytest.mark.learns
def test_values_far_outside_what_the_rewards_allow_give_a_warning():
    words = toy("OneState"), "env.kwargs.reward=-0.001", *ONCE, "fit.scale=false", "fit.gamma=0.5"
    with pytest.warns(RuntimeWarning, match="far outside what the rewards allow"):
        train(*words, "optimizer.lr=1e-9")


def test_how_far_values_are_outside_worked_by_hand():
    # -1 for ever at gamma 0.9 is -10. Advantage learning at 0.5 may stretch that to -20.
    trainer = iterated(toy("OneState"), "env.kwargs.reward=-1", *ONCE, "fit.gamma=0.9")
    values = np.array([[-19, -1], [-25, 0], [-5, 30]])
    excess = trainer.fitter.scaler.excess(np.zeros(3, int), values, 0.5, has_masks=False)
    assert excess == pytest.approx([0, 0.5, 3])


def test_patience_stops_a_seed_and_outlasts_a_resume():
    words = toy("OneState"), *QUICK, "stop.patience=3", "run_dir=run"
    train(*words, "stop.iterations=2")
    assert nfq.resume("run", {"stop.iterations": 50}).summary["iterations"] == 4
    assert nfq.resume("run", {"stop.patience": 5}).summary["iterations"] == 6


def test_on_iteration_sees_each_record_and_stops_with_the_run_saved():
    seen = []

    def watch(records):
        seen.append([record["seed"] for record in records])
        assert len(folder.read_metrics("run")) == 2 * len(seen)
        return len(seen) % 2 == 0

    result = train(toy("Noisy"), *QUICK, "num_seeds=2", "run_dir=run", on_iteration=watch)
    assert result.summary["seeds"][0]["best_return"] < 0
    assert nfq.resume("run", on_iteration=watch).summary["iterations"] == 4
    assert seen == [[0, 1]] * 4


def test_a_failure_in_on_iteration_saves_the_run():
    with pytest.raises(ZeroDivisionError):
        train(*QUICK, "run_dir=run", on_iteration=lambda records: 1 / 0)
    assert folder.read_summary("run")["seeds"][0]["best_return"] is None
    assert nfq.load_policy("run").act(np.zeros(4)) in (0, 1)


def test_the_last_lines_and_the_report_give_one_median(cli):
    train(*ONCE, "num_seeds=4", "run_dir=run")
    summary = folder.read_summary("run")
    for seed, steps in zip(summary["seeds"], [100, 200, 400, None], strict=True):
        seed["solved_at"] = steps
    (folder.find("run") / folder.SUMMARY).write_text(json.dumps(summary))
    assert folder.median_steps_to_solve(summary["seeds"]) == 300
    assert " 300 " in cli("report", "run")


@pytest.mark.learns
def test_predict_takes_one_observation_or_a_batch_and_keeps_each_history(tmp_path):
    train(toy("Delayed"), "fit.gamma=0.5", "stop.iterations=4", "env.history=1").policy().save(
        "p.npz"
    )
    policy = nfq.load_policy(tmp_path / "p.npz")
    assert policy.predict(np.zeros(1))[0].shape == ()
    envs = gym.make_vec("toy_envs:Delayed-v0", 3)
    obs, state, total = envs.reset(seed=0)[0], None, 0
    for step in range(8):
        actions, state = policy.predict(obs, state, np.full(3, step == 0), deterministic=True)
        obs, rewards, *_ = envs.step(actions)
        total += rewards
    assert total.tolist() == [7, 7, 7]


@pytest.mark.parametrize(
    "env_id", ["toy_envs:Nested-v0", "Blackjack-v1", "FrozenLake-v1", "Pendulum-v1"]
)
def test_predict_agrees_with_act_on_any_batch(env_id):
    policy = iterated(f"env.id={env_id}", *ONCE, "eval.every=0").policy()
    envs = gym.make_vec(env_id, 3)
    batch = envs.reset(seed=0)[0]
    singles = list(gym.vector.utils.iterate(envs.observation_space, batch))
    expected = np.array([policy.act(obs) for obs in singles])
    np.testing.assert_array_equal(policy.predict(batch)[0], expected, strict=True)
    np.testing.assert_array_equal(policy.predict(singles[0])[0], expected[0])


@pytest.mark.learns
def test_predict_works_in_stable_baselines3(cartpole):
    evaluation = pytest.importorskip("stable_baselines3.common.evaluation")
    mean, _ = evaluation.evaluate_policy(cartpole.policy(), gym.make("CartPole-v1"), 2, warn=False)
    assert mean > 400


@pytest.mark.parametrize(("threshold", "episodes"), [("null", 3), ("1000", 1)])
def test_a_check_that_chooses_the_best_policy_has_three_episodes(threshold, episodes):
    words = toy("OneState"), *CHEAP, "stop.iterations=1", f"stop.reward={threshold}"
    trainer = iterated(*words)
    trainer.progress.last_length[:] = 10**6  # so that the budget would allow fewer
    plan = trainer.evaluator.budget.check_plan(np.array([0]))
    assert plan(Episodes.zeros(1, 0)) == [episodes]


@pytest.mark.parametrize(("length", "more"), [(51, 0), (49, 1), (30, 6), (5, 6)])
def test_the_closing_episodes_grow_by_stages_within_their_steps(length, more):
    trainer = iterated(toy("OneState"), *CHEAP, "collect.steps=400", "stop.iterations=1")
    played = Episodes.zeros(1, 20 if length > 30 else 10)
    played.lengths[:] = length
    assert trainer.evaluator.budget.closing_plan(np.array([0]), np.array([1050]))(played) == [more]
