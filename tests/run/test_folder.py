import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, config_of, toy, train
from numpy.testing import assert_allclose, assert_array_equal
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer
from tensorboard.plugins.hparams import metadata

import nfq
from nfq.base import archive
from nfq.run import folder


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.mark.learns
def test_the_summary_has_the_promised_fields(cartpole):
    summary = json.loads((cartpole.run_dir / "summary.json").read_text())
    assert summary == cartpole.summary
    assert summary.keys() >= {"format", "engine", "iterations", "seconds", "seeds"}
    assert all(summary["seconds"][phase] > 0 for phase in ("total", "collect", "fit", "eval"))
    assert [seed["seed"] for seed in summary["seeds"]] == [0, 1]
    # A solved seed's last policy is its best. Its return is from new episodes, so it may be < 475.
    assert all(0 < seed["best_return"] == seed["last_return"] <= 500 for seed in summary["seeds"])
    assert all(seed["verdict"] is seed["gain"] is None for seed in summary["seeds"])


def test_tensorboard_reads_one_whole_curve_for_each_seed_after_a_resume():
    train(*QUICK, "collect.steps=200", "num_seeds=2", "stop.iterations=2", "run_dir=run")
    nfq.resume("run", {"stop.iterations": 4})
    board = EventMultiplexer().AddRunsFromDirectory("run")
    board.Reload()
    assert sorted(board.Runs()) == ["seed_0", "seed_1"]
    records = [record for record in folder.read_metrics("run") if record["seed"] == 1]
    tags = "rollout/ep_rew_mean rollout/ep_len_mean rollout/exploration_rate eval/mean_reward"
    for tag in [*tags.split(), "train/loss", "train/q_max", "time/fps", "time/fit"]:
        points = board.Scalars("seed_1", tag)
        assert [point.step for point in points] == [200, 400, 600, 800]
        assert_allclose([point.value for point in points], [x[tag] for x in records], rtol=1e-6)
    (content,) = board.PluginRunToTagToContent("hparams")["seed_1"].values()
    settings = metadata.parse_session_start_info_plugin_data(content).hparams
    assert (settings["fit.k"].number_value, settings["net.hidden"].string_value) == (2, "[48, 48]")


def test_the_best_policy_keeps_the_scaling_that_it_had():
    config = config_of(toy("Endless"), *QUICK, "eval.max_steps=3", "eval.every=0")
    with nfq.Trainer(config) as trainer:
        trainer.iterate(), trainer.finish()
        then = trainer.policy().q_values([5])
        trainer.iterate(), trainer.iterate()
    assert trainer.policy(0, "last").params.obs_mean > trainer.policy().params.obs_mean
    trainer.policy().save(Path("best.npz"))
    assert_array_equal(nfq.load_policy("best.npz").q_values([5]), then)


def test_runs_never_share_or_overwrite_a_folder(cli):
    assert len({folder.new_folder("same") for _ in range(3)}) == 3
    cli("train", *QUICK, "stop.iterations=1", "run_dir=run")
    before = {path: path.read_bytes() for path in Path("run").rglob("*.*")}
    assert "nfq resume run" in cli("train", "run_dir=run", status=2)
    assert {path: path.read_bytes() for path in Path("run").rglob("*.*")} == before


@pytest.mark.parametrize("name", ["checkpoint.npz", "seed_0/best.npz"])
@pytest.mark.parametrize("damage", ["truncated", "empty", "foreign", "pickle", "newer"])
def test_a_bad_file_gets_a_message_and_runs_no_code(cli, cartpole, monkeypatch, name, damage):
    path = shutil.copytree(cartpole.run_dir, Path("run")) / name
    if damage in ("truncated", "empty"):
        path.write_bytes(path.read_bytes()[: 2000 * (damage == "truncated")])
    elif damage == "newer":
        with monkeypatch.context() as patch:
            patch.setattr(archive, "FORMAT", 99)
            archive.save(path, "policy" if "best" in name else "checkpoint", {}, {})
    else:
        np.savez(path, meta=np.array([Trap()]) if damage == "pickle" else np.ones(3))
    words = ("eval", "run", "--policy-seed=0") if "best" in name else ("resume", "run")
    message = cli(*words, status=2)
    assert path.name in message
    assert ("newer nfq" if damage == "newer" else "not an nfq") in message
    assert not Path("sprung").exists()


def test_load_policy_names_what_is_missing(cartpole):
    with pytest.raises(nfq.NfqError, match="seeds 0 to 1, not 5"):
        nfq.load_policy(cartpole.run_dir, seed=5)
    with pytest.raises(nfq.NfqError, match="not a run folder"):
        nfq.load_policy("nowhere")


@pytest.mark.parametrize("engine", ["reference", "fused"])
def test_a_profile_splits_the_update_and_traces_a_few_iterations(engine):
    result = train(*QUICK, "profile=true", f"fit.engine={engine}", "stop.iterations=5")
    record = folder.read_metrics(result.run_dir)[-1]
    assert all(record[f"time/{phase}"] > 0 for phase in ("forward", "backward", "optimizer"))
    trace = json.loads((result.run_dir / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == "optimizer" for event in trace) == 3 * 8
