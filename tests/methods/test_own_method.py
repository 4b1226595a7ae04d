"""The method and the key that docs/code.md adds."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ONCE, ROOT, config_of, train
from numpy.testing import assert_allclose
from problems import PLAIN, fit, make_fitter, random_fitter

import nfq
from nfq.config import replace
from nfq.engines.choice import choose_acting
from nfq.replay.rows import empty_rows

TOUR = (ROOT / "docs" / "code.md").read_text(encoding="utf-8")
DOUBLE_Q = "double_q:DoubleQ"


@pytest.fixture(autouse=True)
def double_q():
    Path("double_q.py").write_text(re.search(r"# double_q.py\n.*?(?=```)", TOUR, re.S)[0])


@pytest.mark.parametrize("engine", ["reference", "fused"])
@pytest.mark.parametrize(("method", "target"), [(None, 5), (DOUBLE_Q, 1)])
def test_its_target_worked_by_hand(engine, method, target):
    # The latest weights prefer action 1, which the target network values at 2, and not at 10.
    rows = empty_rows((1, 1), 1, 0)
    rows.discount[:] = 0.5
    settings = {"net.hidden": [], "fit.k": 1, "fit.average": 0.5, "fit.method": method}
    fitter = make_fitter(PLAIN | settings | {"fit.engine": engine}, rows, 2)
    fitter.learner.params.weights[0], fitter.learner.average[0] = [0, 0, 0, 1], [0, 0, 10, 2]
    assert fit(fitter)[0, 0] == pytest.approx(target**2 / 2)


@pytest.mark.parametrize("batch_size", [None, 32])
def test_both_engines_train_it_alike(batch_size):
    settings = {"fit.method": DOUBLE_Q, "fit.batch_size": batch_size, "optimizer.name": "sgd"}
    fitters = [random_fitter(settings | {"fit.engine": x}) for x in ("reference", "auto")]
    assert fitters[1].choice.name == "fused"
    assert_allclose(*(fit(fitter, 2) for fitter in fitters), rtol=1e-3)


def test_its_policy_imports_it_only_where_that_is_asked_for(cli):
    result = train(f"fit.method={DOUBLE_Q}", *ONCE, "run_dir=run")
    with pytest.raises(nfq.NfqError, match=r"fit.method=double_q:DoubleQ.*trust_code=True"):
        nfq.load_policy("run")
    assert "trust_code" in cli("export", "run/seed_0/best.npz", "--out", "x.h", status=2)
    loaded = nfq.load_policy("run", trust_code=True)
    assert type(loaded.method).__name__ == "DoubleQ"
    assert_allclose(loaded.q_values(np.ones(4)), result.policy().q_values(np.ones(4)))
    cli("eval", "run", "--episodes", 1)
    cli("export", "run", "--out", "x.h")
    train(f"fit.method={DOUBLE_Q}", *ONCE, "init_from=run")
    cli("train", *ONCE, "init_from=run")
    cli("tune", *ONCE, "init_from=run", "num_seeds=1", "tune.trials=1", "tune.confirm_seeds=1")


def test_on_a_gpu_it_still_acts_by_its_own_rule():
    with nfq.Trainer(config_of(f"fit.method={DOUBLE_Q}")) as trainer:
        fitter = trainer.fitter
    on_gpu = replace(fitter.config, {"device": "cuda"})
    assert "torch_greedy" in repr(choose_acting(on_gpu, fitter.network, fitter.choice))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fit.method=nowhere:DoubleQ"], "Cannot import fit.method"),
        (["fit.method=double_q:of_action"], "must be module:Class"),
        (["fit.engine=compiled"], "this method"),
        (["net.paper=true"], "a method of its own"),
        (["env.id=Pendulum-v1", "actions=continuous"], "needs discrete actions"),
    ],
)
def test_what_does_not_go_with_it_is_refused(cli, words, message):
    assert message in cli("train", f"fit.method={DOUBLE_Q}", *words, status=2)


def test_a_new_key_takes_one_declaration():
    for name in "nfq", "conf", "docs":
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("*.kernel", "images"))
    shutil.copytree(ROOT / "scripts", "scripts")
    context, *added = re.search(r"```diff\n(.*?)```", TOUR, re.S)[1].splitlines(keepends=True)
    schema, lines = Path("nfq/config/schema.py"), [x[1:] for x in (context, *added)]
    schema.write_text(schema.read_text("utf-8").replace(lines[0], "".join(lines)), "utf-8")
    program = f"""
import runpy, nfq, pytest
from nfq.run.folder import read_config
result = nfq.train(nfq.load_config("fit.temperature=2", *{ONCE}))
assert (read_config(result.run_dir).fit.temperature, result.summary["engine"]) == (2, "fused")
assert read_config({str(ROOT / "tests/saved/format_1/online")!r}).fit.temperature == 0
assert nfq.Trainer(nfq.Config(env={{"native": False}})).fitter.choice.name == "compiled"
with pytest.raises(nfq.NfqError, match="fit.temperature must be at most 10"):
    nfq.load_config("fit.temperature=11")
runpy.run_path("scripts/write_keys.py", run_name="__main__")
"""
    subprocess.run(
        [sys.executable, "-c", program], check=True, env=os.environ | {"PYTHONPATH": "."}
    )
    row = "| `fit.temperature` | `0.0` | 0 to 10 | Above 0, a soft maximum values the next state. |"
    assert row in Path("docs/keys.md").read_text("utf-8")
