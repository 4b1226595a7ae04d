import numpy as np
import pytest
from helpers import iterated

from nfq.data import read_log
from nfq.run.scoring import score
from nfq.sources.log import confounding, counted
from nfq.sources.log.helper_fits import helper_config
from nfq.sources.log.logged import Logged, log_spaces

pytestmark = pytest.mark.learns
HELPER, ROWS = helper_config(1, "auto"), 4000


def logged(columns):
    log = read_log(columns)
    return Logged.of(log, log_spaces(log, 0), 0.9)


def weather_log(is_logged=False, matters=True):
    """The weather lasts, and the operator mostly takes the action that suits it."""
    rng = np.random.default_rng(0)
    weather = np.cumsum(rng.random(ROWS) < 0.03) % 2
    action = np.where(rng.random(ROWS) < 0.1, 1 - weather, weather)
    reward = 1.0 * (action == weather if matters else action) + rng.normal(0, 0.1, ROWS)
    level = np.cumsum(rng.normal(size=ROWS)) % 50
    log = {"episode": np.arange(ROWS) // 100, "level": level, "action": action, "reward": reward}
    return log | ({"weather": weather} if is_logged else {})


@pytest.mark.parametrize(
    ("is_logged", "matters", "is_confounded"),
    [(False, True, True), (True, True, False), (False, False, False)],
)
def test_only_what_is_hidden_and_matters_confounds(is_logged, matters, is_confounded):
    log = weather_log(is_logged, matters)
    assert confounding.is_confounded(HELPER, logged(log)) == is_confounded


def test_a_policy_does_not_get_the_credit_for_what_the_operator_knew():
    """Action 1 always earns 1 beside the logger's 1.35, but 1.8 in the rows that show it."""
    log = weather_log()
    log["reward"] += log["action"] * (log["reward"] > 0.5)
    trainer = iterated("fit.gamma=0.5", "data.support=0", "stop.iterations=3", dataset=log)
    found = score(trainer.config, trainer.policy(), log)
    assert found["gain_interval"][0] > 0
    assert found["verdict"] == "unknown"
    assert confounding.DOUBT in found["warnings"]


def test_a_reading_that_the_logger_acted_on_is_not_left_out_as_noise():
    rng = np.random.default_rng(0)
    reading, reward = rng.normal(size=(2, ROWS))
    log = {"x": reading, "action": 1 * (reading > 0), "reward": reward}
    assert counted.count(HELPER, logged(log), 0.9) is None
