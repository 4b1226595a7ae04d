import pytest
from helpers import train
from plants import Exchanger, operate, pi_control

from nfq.data import write_log


@pytest.fixture(scope="session")
def exchanger(tmp_path_factory):
    """A short run on a PI's log. Tests must not change it."""
    folder = tmp_path_factory.mktemp("exchanger")
    write_log(folder / "log.csv", operate(Exchanger, pi_control(Exchanger), 10_000, seed=0))
    words = f"data.path={folder / 'log.csv'}", "plant.max_move=40", "stop.steps=75000", "threads=1"
    return train(*Exchanger.words(), *words, f"run_dir={folder / 'run'}")
