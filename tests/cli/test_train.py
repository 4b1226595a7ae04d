import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import ONCE, ROOT, finish, start
from hydra._internal.hydra import Hydra

import nfq
from nfq.cli import COMMANDS
from nfq.run import folder

PRESETS = sorted(path.stem for path in (ROOT / "conf" / "preset").glob("*.yaml"))


def test_with_no_arguments_it_solves_and_prints_commands_that_work():
    status, out, err = finish(start("train"))
    assert (status, err) == (0, "")
    assert "Solved after" in out
    assert "\r" not in out
    lines = dict(line.split(":", 1) for line in out.splitlines()[-3:])
    assert shlex.split(lines["Curves"])[-2:] == ["--logdir", lines["Run"].strip()]
    played = subprocess.check_output([*shlex.split(lines["Evaluate"]), "--json", "--episodes=5"])
    assert json.loads(played)["mean_return"] > 400


def test_a_terminal_gets_a_bar():
    screen, terminal = pty.openpty()
    assert finish(start("train", *ONCE, stdout=terminal))[0] == 0
    assert "100%" in os.read(screen, 65536).decode()
    os.close(screen), os.close(terminal)


def test_a_preset_can_ask_for_a_sweep(cli):
    sweep = "hydra: {mode: MULTIRUN, sweep: {dir: both}, sweeper: {params: {seed: '3,4'}}}"
    Path("mine.yaml").write_text(sweep)
    cli("train", "preset=mine.yaml", *ONCE)
    assert len(list(Path("both").glob("*/summary.json"))) == 2


def test_a_plain_run_is_composed_once(cli, monkeypatch):
    calls, compose = [], Hydra.compose_config
    monkeypatch.setattr(
        Hydra, "compose_config", lambda *x, **y: calls.append(1) or compose(*x, **y)
    )
    cli("train", *ONCE)
    assert len(calls) == 1


def test_help_and_the_compiled_engine_do_not_import_torch():
    code = (
        "import sys; from nfq.cli import main\n"
        f"for words in ['--help'], ['train', '--help'], ['train', *{ONCE}]:\n"
        "    try: main(words)\n"
        "    except SystemExit: pass\n"
        "    assert 'torch' not in sys.modules, words"
    )
    done = subprocess.run([sys.executable, "-c", code + "\nprint('all done')"], capture_output=True)
    assert done.stdout.endswith(b"all done\n"), done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    assert f"usage: nfq {command}" in cli(command, "--help")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("fit.kk=3", "Did you mean fit.k"),
        ("+fit.kk=3", "Did you mean fit.k"),
        ("gamma=0.9", "Did you mean fit.gamma"),
        ("action=continuous", "Did you mean data.action or actions"),
        ("fit.k=0", "fit.k must be at least 1"),
        ("fit.k=2.5", "a whole number"),
        ("fit.gamma=1.5", "at most 1"),
        ("optimizer.lr=nan", "a finite number"),
        ("net.hidden=[0]", "at least 1"),
        ("optimizer=adamw", "rmsprop"),
        ("preset=bok", "book"),
        ("preset=missing.yaml", "missing.yaml"),
        ("env.id=CartPol-v1", "CartPol-v1"),
        ("env.id=nowhere:Env-v0", "nowhere"),
        ("env.kwargs.colour=red", "colour"),
        ("device=gpu", "cpu, cuda or cuda:N"),
        ("buffer.capacity=10", "collect.steps"),
        ("buffer.capacity=1e13", "Lower buffer.capacity"),
        ("data.path=missing.csv", "missing.csv"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, word, message):
    text = cli("train", word, status=2)
    assert text.startswith("nfq: ")
    assert message in text
    assert not os.listdir()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_a_clear_error(cli):
    assert "device=cpu" in cli("train", "device=cuda", status=2)


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_trains(name):
    if library := {"lunarlander": "Box2D", "atari": "ale_py", "minatar": "minatar"}.get(name):
        pytest.importorskip(library)
    small = "fit.k=1", "fit.steps_per_target=2", "collect.steps=20", "eval.every=0"
    with nfq.Trainer(nfq.load_config(f"preset={name}", *small)) as trainer:
        assert trainer.iterate()[0]["train/loss"] >= 0


def test_a_users_own_preset_loads_by_path_or_from_a_config_folder(cli):
    Path("mine/preset").mkdir(parents=True)
    Path("mine/preset/fast.yaml").write_text("# @package _global_\noptimizer: {lr: 2e-3}\n")
    cli("train", "preset=mine/preset/fast.yaml", *ONCE, "run_dir=a")
    cli("train", "--config-dir", "mine", "preset=fast", *ONCE, "run_dir=b")
    assert [folder.read_config(run).optimizer.lr for run in "ab"] == [2e-3, 2e-3]


def test_a_preset_file_may_have_any_case_but_must_not_be_empty(cli):
    Path("MINE.YAML").write_text("\ufeffseed: 4\r\n")
    assert nfq.load_config("preset=MINE.YAML").seed == 4
    Path("MINE.YAML").write_text("")
    assert "must hold keys" in cli("train", "preset=MINE.YAML", status=2)


def test_eval_scores_the_chosen_policy(cli, cartpole):
    result = json.loads(cli("eval", cartpole.run_dir, "--episodes", 3, "--last", "--json"))
    assert (result["policy"], len(result["returns"])) == ("last", 3)
    assert result["mean_return"] == result["mean_length"] > 400
    assert "not a run folder" in cli("eval", "nowhere", status=2)


@pytest.mark.skipif(sys.platform != "linux", reason="torch has GNU's OpenMP on Linux only")
@pytest.mark.parametrize(("given", "count"), [({}, 5000), ({"GOMP_SPINCOUNT": "7"}, 7)])
def test_torchs_idle_threads_spin_briefly_unless_the_user_says_otherwise(monkeypatch, given, count):
    monkeypatch.delenv("OMP_WAIT_POLICY")
    for name, value in {"OMP_DISPLAY_ENV": "VERBOSE", **given}.items():
        monkeypatch.setenv(name, value)
    _, _, err = finish(start("train", *ONCE, "fit.engine=fused"))
    assert f"GOMP_SPINCOUNT = '{count}'" in err
