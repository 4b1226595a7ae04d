"""One meaning for each command line, whichever way it reaches Hydra."""

import dataclasses
import datetime
import shlex
import shutil
from pathlib import Path

import hydra
import numpy as np
import pytest
import yaml
from helpers import ONCE, ROOT, config_of, train

import nfq
from nfq.config import compose
from nfq.config.keys import declared, flatten
from nfq.config.resolve import Facts, resolve
from nfq.config.saved import read_config, write_config
from nfq.run import folder

PRESETS = sorted(path.stem for path in (ROOT / "conf" / "preset").glob("*.yaml"))
MINE = """
seed: 5
fit.k: 9
env:
  kwargs: {a: 1, offset: '${seed}', size: !!python/tuple [2, 3]}
"""
FROM_MINE = {"a": 1, "offset": 5, "size": (2, 3)}
MEANINGS = {
    "fit.k=3 net=small optimizer=sgd preset=book": {
        "fit.k": 3,
        "net.hidden": [32, 32],
        "optimizer.lr": None,
        "fit.gamma": 1,
    },
    "optimizer.lr=1e-3 optimizer=rprop 'net.hidden=[7, 5]' net=large fit.batch_size=null": {
        "optimizer.lr": 1e-3,
        "net.hidden": [7, 5],
        "fit.batch_size": None,
    },
    "seed=1 ++seed=3 stop.steps=1e3 env.id=my_module:MyEnv-v0": {
        "seed": 3,
        "stop.steps": 1000,
        "env.id": "my_module:MyEnv-v0",
    },
    "'data.path=~/Données (1)/a=b [2].csv' data.action=007 \"data.reward=it's\"": {
        "data.path": "~/Données (1)/a=b [2].csv",
        "data.action": "007",
        "data.reward": "it's",
    },
    "data.path=[a.csv,é.csv] 'data.obs=[\"a, b\",T [C], 1]' 'data.sheet=C:\\x\\'": {
        "data.path": ["a.csv", "é.csv"],
        "data.obs": ["a, b", "T [C]", "1"],
        "data.sheet": "C:\\x\\",
    },
    "preset=mine.yaml": {"env.kwargs": FROM_MINE, "fit.k": 9},
    "preset=mine.yaml seed=6 fit.k=2": {"env.kwargs": FROM_MINE | {"offset": 6}, "fit.k": 2},
    "preset=mine.yaml env.kwargs.b=2": {"env.kwargs": FROM_MINE | {"b": 2}},
    "preset=mine.yaml env.kwargs={b:2} env.kwargs.c=3": {"env.kwargs": {"b": 2, "c": 3}},
    "preset=mine.yaml env.kwargs={}": {"env.kwargs": {}},
    "env.kwargs.x=Données/a.csv 'env.kwargs.y=[é, f(1), [2]]' 'env.kwargs.z=${seed}'": {
        "env.kwargs": {"x": "Données/a.csv", "y": ["é", "f(1)", [2]], "z": 0}
    },
    """'env.kwargs={"a": 1.5, b: {c: off, d: "x, y"}, e: ~/é}'""": {
        "env.kwargs": {"a": 1.5, "b": {"c": "off", "d": "x, y"}, "e": "~/é"}
    },
    "env.kwargs.x=[10:30,NO,010,2024-01-01,TRUE,null,1_000,-.5,1e3,\\'7\\']": {
        "env.kwargs": {"x": ["10:30", "NO", "010", "2024-01-01", True, None, 1000, -0.5, 1e3, "7"]}
    },
}


@pytest.mark.parametrize("line", MEANINGS)
def test_words_mean_the_same_in_python_in_a_run_and_in_a_sweep(cli, monkeypatch, line):
    Path("mine.yaml").write_text(MINE)
    words = shlex.split(line)
    configs = [nfq.load_config(*words)]
    monkeypatch.setattr("nfq.run.start.train", lambda config, verbose: configs.append(config))
    monkeypatch.setattr("nfq.cli.train.print_outcome", lambda result: None)
    cli("train", *words)
    cli("train", "-m", *words)
    assert len(configs) == 3
    for values in (flatten(config.to_dict()) for config in configs):
        assert {key: values[key] for key in MEANINGS[line]} == MEANINGS[line]


def test_outside_a_sweep_a_comma_is_text():
    config = nfq.load_config("env.kwargs.x=a,b", "run_dir=c,d")
    assert (config.env.kwargs, config.run_dir) == ({"x": "a,b"}, "c,d")


def test_the_shipped_file_shows_the_defaults_and_an_edit_takes_effect(cli, monkeypatch):
    assert nfq.load_config() == nfq.Config()
    conf = shutil.copytree(ROOT / "conf", Path("conf").absolute())
    monkeypatch.setattr(compose, "conf_dir", lambda: conf)
    text = (conf / "config.yaml").read_text()
    (conf / "config.yaml").write_text(text.replace(f"  k: {nfq.Config().fit.k}\n", "  k: 7\n"))
    cli("train", *ONCE[1:], "run_dir=run")
    assert folder.read_config("run").fit.k == nfq.load_config().fit.k == 7
    assert yaml.safe_load(cli("train", "--cfg", "job"))["fit"]["k"] == 7
    (conf / "config.yaml").write_text(text + "fit: {k: 7}\n")
    assert "duplicate key fit" in cli("train", status=2)


@pytest.mark.parametrize("flags", [[], ["--cfg", "job"], ["-m"]])
@pytest.mark.parametrize("choice", [["preset=preset/bad.yaml"], ["-cd", ".", "preset=bad"]])
@pytest.mark.parametrize(
    ("text", "message"),
    [("fit: {k: 40}\nseed: 1\nfit: {gamma: 0.9}", "key fit"), ("fit: {gama: 0.9}", "fit.gamma")],
)
def test_a_faulty_preset_is_refused_every_way(cli, flags, choice, text, message):
    Path("preset").mkdir()
    Path("preset/bad.yaml").write_text(f"# @package _global_\n{text}\n")
    is_one_job = flags == ["-m"] and "gama" in text
    assert message in cli("train", *choice, *flags, status=1 if is_one_job else 2)


def test_a_runs_config_trains_again_or_the_message_says_how(cli):
    config = nfq.load_config(*ONCE, "fit.k=7", "env.id=toy_envs:OneState-v0", "run_dir=first")
    config.env.kwargs = {"ends_at": {"odd": [(1, 2), "${not}", datetime.date(2024, 1, 1)]}}
    nfq.train(config)
    cli("train", "preset=first/config.yaml")
    (again,) = Path("runs").iterdir()
    assert folder.read_config(again) == dataclasses.replace(
        folder.read_config("first"), run_dir=None
    )
    cli("resume", "first", "stop.iterations=${fit.k}")
    assert folder.read_summary("first")["iterations"] == 7
    train(*ONCE, "run_dir=plain")
    for flag, path in ("-cp", Path("plain").absolute()), ("-cp", "plain"), ("-cd", "plain"):
        assert "preset=" in cli("train", flag, path, "--config-name", "config", status=2)


def test_a_run_that_had_python_objects_does_not_become_cartpole():
    log = {"x": [1, 2, 3], "action": [0, 1, 0], "reward": [0, 1, 0]}
    train("fit.k=1", "fit.gamma=0", "stop.iterations=1", "run_dir=run", dataset=log)
    with pytest.raises(nfq.NfqError, match=r"Add data\.path"):
        nfq.load_config("preset=run/config.yaml")
    assert nfq.load_config("preset=run/config.yaml", "data.path=log.csv").fit.k == 1


def test_rprop_refuses_a_rate_that_would_have_no_effect(cli):
    train(*ONCE, "optimizer=rprop", "run_dir=run")
    assert "first step size" in cli("resume", "run", "optimizer.lr=0.5", status=2)


def test_a_callers_own_hydra_is_left_as_it_was():
    Path("theirs.yaml").write_text("colour: red")
    with hydra.initialize_config_dir(str(Path.cwd()), version_base="1.3"):
        assert nfq.load_config("fit.k=3").fit.k == 3
        assert hydra.compose("theirs").colour == "red"


@pytest.mark.parametrize("has_log", [False, True])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_resolved_config_leaves_no_usual_value_open_and_resolves_to_itself(preset, has_log):
    facts = Facts(has_log=has_log)
    resolved = resolve(nfq.load_config(f"preset={preset}"), facts)
    values = flatten(resolved.to_dict())
    assert not [key for key in declared("usual") if values[key] is None]
    assert resolve(resolved, facts) == resolved


def test_numpys_numbers_are_saved_as_plain_ones():
    config = nfq.Config()
    config.data.where = {"x": [0, np.float64(2.5)]}
    config.eval.env.kwargs = {"g": np.float32(3)}
    write_config(Path("config.yaml"), config, [])
    saved, unsaved = read_config(Path("config.yaml"))
    assert (saved.data.where, saved.eval.env.kwargs) == ({"x": [0, 2.5]}, {"g": 3})
    assert not unsaved


def test_a_column_in_a_mapping_keeps_its_spelling():
    assert list(nfq.load_config("plant.track={1e3:a,1_0:b,7:c}").plant.track) == ["1e3", "1_0", "7"]


def test_each_key_that_format_1_lacks_has_a_value_for_its_runs():
    first = yaml.safe_load((ROOT / "tests/saved/format_1/online/config.yaml").read_text())
    del first["format"], first["unsaved"]
    assert {*flatten(first), *declared("older")} == set(flatten(nfq.Config().to_dict()))


def test_the_tests_shortcut_gives_what_hydra_does():
    words = "env.id=toy_envs:Chain-v0", "net.hidden=[4,2]", "optimizer.lr=1e-3", "fit.slack=null"
    assert config_of(*words) == nfq.load_config(*words)
