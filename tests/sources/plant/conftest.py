import numpy as np
import pytest
from helpers import train
from tanks import TANK, operate

from nfq.data import write_log

OBJECTIVE = "plant.wear=0.1", "plant.max_move=3", "plant.limits={u:[-10,10]}"


@pytest.fixture(scope="session")
def delayed(tmp_path_factory):
    """A run on a tank with 4 rows of dead time, under a PI. Tests must not change it."""
    folder = tmp_path_factory.mktemp("delayed")
    log = operate(rows=6000, load=0.5, dead_time=4)
    log = {"time": 2.0 * np.arange(6000), **log, "spare": log["y"] + np.cos(np.arange(6000)) / 20}
    write_log(folder / "log.csv", log)
    words = f"data.path={folder / 'log.csv'}", "stop.steps=20000", "threads=1"
    return train(*TANK, *OBJECTIVE, *words, f"run_dir={folder / 'run'}")
