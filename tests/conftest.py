import gc
import logging
import os
import sys

import pytest
from helpers import train
from threadpoolctl import threadpool_limits

from nfq.base import seeding
from nfq.cli import main

# Tests import torch before nfq can shorten its spin, and several of them run at once.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# BLAS's idle threads spin too. The first is for this process, and the second for its children.
threadpool_limits(1, user_api="blas")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--reseed", type=int, default=0, help="give every run other random numbers")


def pytest_configure(config):
    """Another processor's rounding sends a run down another path, as this does."""
    shift, generator = config.getoption("reseed") * 10**6, seeding.generator
    seeding.generator = lambda seed, *address: generator(int(seed) + shift, *address)


def pytest_collection_finish():
    """Or the collector would walk all of torch and Numba several times in each test."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_runtest_setup(item):
    if item.config.getoption("reseed") and item.get_closest_marker("own_seeds"):
        pytest.skip("--reseed does not reach what it compares with")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture(autouse=True)
def own_logging(monkeypatch):
    """Hydra points the root logger at a test's captured output, which is closed after it."""
    monkeypatch.setattr(logging.root, "handlers", logging.root.handlers.copy())


@pytest.fixture(autouse=True)
def brief_closing(monkeypatch):
    """A toy's episodes are so short that its closing figures would take thousands."""
    monkeypatch.setattr("nfq.sources.simulator.budget.MOST_CLOSING_EPISODES", 40)


@pytest.fixture
def cli(capsys):
    """`nfq WORDS` in this process. Returns stdout, or stderr where a failing status is expected."""

    def call(*words, status=0):
        capsys.readouterr()
        try:
            found = main(list(map(str, words)))
        except SystemExit as stop:
            found = stop.code or 0
        out, err = capsys.readouterr()
        assert found == status, err
        assert "Traceback" not in err
        return err if status else out

    return call


@pytest.fixture(scope="session")
def cartpole(tmp_path_factory):
    """The default run, for two seeds. Tests must not change it."""
    return train("num_seeds=2", f"run_dir={tmp_path_factory.mktemp('cartpole')}")


@pytest.fixture
def brief_tuning(monkeypatch):
    """For a test of a plant that does not ask how good its controller is."""
    monkeypatch.setattr("nfq.sources.plant.nonlinear.FRICTIONS", (0.02,))
    monkeypatch.setattr("nfq.sources.plant.nonlinear.RATES", (0.45,))
    monkeypatch.setattr("nfq.sources.plant.law.CALMER_TRIES", 0)
    monkeypatch.setattr("nfq.sources.plant.tuning.MOST_ROUNDS", 2)
    monkeypatch.setattr("nfq.sources.plant.tuning.RUN_STEPS", (40, 40))
    monkeypatch.setattr("nfq.sources.plant.calibration.RUN_STEPS", 100)
    monkeypatch.setattr("nfq.sources.plant.replay.RUN_STEPS", (100, 100))
    monkeypatch.setattr("nfq.sources.plant.score.MEMBERS", 8)
