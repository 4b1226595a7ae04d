"""Short ways to train and to call the command."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import nfq
from nfq.base import archive
from nfq.config import replace, yaml_files
from nfq.config.keys import all_keys
from nfq.run import folder

ROOT = Path(__file__).parents[2]
QUICK = "fit.k=2", "fit.steps_per_target=4", "collect.steps=40", "eval.episodes=2"
ONCE = *QUICK, "stop.iterations=1"


def config_of(*words):
    """As `nfq.load_config`. Hydra takes 0.1 s, so the plainest words go round it."""
    pairs = [re.fullmatch(r"([\w.]+)=([\w.:\-]+|\[[\d,]+])", word) for word in words]
    if not all(pair and pair[1] in all_keys() for pair in pairs):
        return nfq.load_config(*words)
    return replace(nfq.Config(), {pair[1]: yaml_files.load(pair[2]) for pair in pairs})


def train(*words, **given):
    return nfq.train(config_of(*words), **given)


def iterated(*words, **given):
    """A trainer that has used up its budget."""
    with nfq.Trainer(config_of(*words), **given) as trainer:
        while not trainer.finished:
            trainer.iterate()
    return trainer


def as_numbers(policy, action):
    """A Dict or a Tuple that is not one of a list becomes flat."""
    form = getattr(policy.spaces.head, "form", None)
    return form.flatten(action) if form and isinstance(action, dict | tuple) else np.asarray(action)


def toy(name):
    return f"env.id=toy_envs:{name}-v0"


def start(*words, **options):
    """`nfq WORDS` in a process of its own."""
    env = {**os.environ, "PYTHONPATH": str(ROOT / "tests" / "support"), "PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": env}
    return subprocess.Popen([sys.executable, "-m", "nfq", *map(str, words)], **pipes | options)


def finish(process):
    """Its status, stdout and stderr."""
    try:
        out, err = process.communicate(timeout=200)
    finally:
        process.kill()
    return process.returncode, out, err


def assert_same_checkpoint(run, other):
    first, second = (
        archive.load(Path(x) / "checkpoint.npz", "checkpoint")[1] for x in (run, other)
    )
    assert first.keys() == second.keys()
    for name, array in first.items():
        np.testing.assert_array_equal(second[name], array, err_msg=name)


def learning(run):
    """The metrics, less the times."""
    return [
        {tag: x for tag, x in record.items() if "time" not in tag and tag != "seconds"}
        for record in folder.read_metrics(run)
    ]


def assert_same_run(run, other):
    assert_same_checkpoint(run, other)
    assert learning(run) == learning(other)
    assert folder.read_summary(run)["seeds"] == folder.read_summary(other)["seeds"]
