from pathlib import Path

import pytest
import yaml
from helpers import ONCE, QUICK, assert_same_checkpoint, finish, start, toy, train
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

import nfq
from nfq.run import folder
from nfq.tools.search_space import Span, split_words

TWICE = *QUICK[1:], "stop.iterations=2"
LAUNCHERS = ["basic", "joblib", "submitit_local"]


def sweep(launcher, *words):
    return finish(start("train", "-m", f"hydra/launcher={launcher}", *TWICE, *words, "run_dir=s"))


def swept_configs():
    return [folder.read_config(run.parent) for run in sorted(Path("s").glob("*/config.yaml"))]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_sweep_is_one_folder_and_a_failed_job_loses_no_other(cli, launcher):
    status, _, err = sweep(launcher, "fit.k=1,0,3")
    assert status != 0
    assert "fit.k must be at least 1" in err
    assert "Traceback" not in err
    runs = sorted(EventMultiplexer().AddRunsFromDirectory("s").Runs())
    assert runs == ["0_fit.k=1/seed_0", "2_fit.k=3/seed_0"]
    assert_same_checkpoint("s/2_fit.k=3", train(*TWICE, "fit.k=3").run_dir)
    assert len(cli("report", "s").splitlines()) == 3
    if launcher != "basic":
        assert folder.read_config("s/0_fit.k=1").threads == 1


def test_groups_and_lists_can_be_swept_and_the_folder_is_not_reused(cli):
    words = "train", "-m", "optimizer=adam,rprop", "net.hidden=[4],[4,4]", *TWICE, "run_dir=s"
    assert "nfq report s" in cli(*words)
    found = [(config.optimizer.name, config.net.hidden) for config in swept_configs()]
    assert found == [("adam", [4]), ("adam", [4, 4]), ("rprop", [4]), ("rprop", [4, 4])]
    assert "earlier work" in cli(*words, status=2)


def test_tuning_resumes_confirms_and_writes_a_preset(cli):
    words = "tune", *TWICE, "fit.k=2", "num_seeds=2", "tune.confirm_seeds=3", "run_dir=it's 100%"
    first, second = cli(*words, "tune.trials=2"), cli(*words, "tune.trials=3")
    assert [line[:7] for line in first.splitlines()[:2]] == ["trial 0", "trial 1"]
    assert (second[:7], second.count("trial ")) == ("trial 2", 1)
    assert "On 3 fresh seeds" in second
    preset = Path("it's 100%/best.yaml")
    config = nfq.load_config(f"preset={preset}")
    assert config.fit.k == 2
    assert config.fit.shorten  # as it is where fit.gamma is not set
    assert config.optimizer.lr == yaml.safe_load(preset.read_text())["optimizer"]["lr"]
    assert "began with fit.gamma" in cli(*words, "fit.gamma=0.5", status=2)


def test_hydras_sweep_functions_take_text(cli):
    cli("train", "-m", "net.activation=choice(relu,tanh)", "seed=range(2)", *TWICE, "run_dir=s")
    found = [(config.net.activation, config.seed) for config in swept_configs()]
    assert found == [("relu", 0), ("relu", 1), ("tanh", 0), ("tanh", 1)]


def test_a_dated_folder_is_not_reused_and_is_printed_as_it_is(cli):
    words = "train", "-m", *TWICE, "fit.k=2,3", "hydra.sweep.dir=sweeps/${now:%Y}-${seed}"
    out = cli(*words)
    (sweep,) = Path("sweeps").iterdir()
    assert f"nfq report {sweep} " in out
    assert "earlier work" in cli(*words, "env.id=MountainCar-v0", status=2)


@pytest.mark.parametrize(
    ("word", "dimension"),
    [
        ("fit.k=3,5", ("3", "5")),
        ("net.hidden=[8],[4,4]", ("[8]", "[4,4]")),
        ("optimizer=choice(adam,sgd)", ("adam", "sgd")),
        ("fit.k=range(2,9,3)", Span(2, 8, False, 3)),
        ("fit.k=interval(2,9)", Span(2, 9)),
        ("optimizer.lr=tag(log,interval(1e-4,1e-2))", Span(1e-4, 1e-2, True)),
    ],
)
def test_ranges_are_read_in_hydras_syntax(word, dimension):
    key = word.partition("=")[0]
    assert split_words([word, "net.hidden=[2,3]"]) == (["net.hidden=[2,3]"], {key: dimension})


def test_tuning_searches_the_users_own_ranges_beside_gamma_and_the_network(cli):
    words = toy("OneState"), *QUICK, "stop.iterations=1", "num_seeds=1", "eval.every=1"
    own = "tune.trials=6", "tune.confirm_seeds=1", "run_dir=search"
    out = cli("tune", *words, *own, "env.kwargs.reward=1,2", "collect.num_envs=range(1,4)")
    assert all(f" {key}=" in out for key in ("fit.gamma", "net.hidden", "collect.num_envs"))
    assert nfq.load_config("preset=search/best.yaml").env.kwargs == {"reward": 2}
    assert "fit.k must be at least 1" in cli("tune", "fit.k=range(0,4)", status=2)
    assert "Unknown key" in cli("tune", "fit.kk=1,2", status=2)


def test_the_winners_preset_keeps_continuous_actions(cli):
    words = "env.id=Pendulum-v1", "actions=continuous", *ONCE
    cli("tune", *words, "tune.trials=1", "tune.confirm_seeds=1", "run_dir=search")
    assert nfq.load_config("preset=search/best.yaml").actions == "continuous"
    assert nfq.load_config("preset=search/best.yaml").fit.n_step_from == 3000  # as untuned
