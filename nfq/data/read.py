"""The way from a source to a Log: tables, then transitions, then rewards."""

import threading
from types import ModuleType

from nfq.base import machine
from nfq.base.errors import NfqError
from nfq.base.imports import require
from nfq.config import DataConfig
from nfq.data.log import Log, Report, Rules
from nfq.data.rewards import RewardFunction

ANSWER_SECONDS = 3


def read_log(source: object, config: DataConfig | None = None, actions: str = "auto") -> Log:
    """Read a path, "minari:ID", a DataFrame, a dict of arrays, or a list of those.

    `actions` is the key of that name. A Log is returned as it is.
    docs/log-format.md gives the rules.
    """
    if isinstance(source, Log):
        return source
    config = config or DataConfig()
    function = RewardFunction(config.reward_fn) if config.reward_fn else None
    log = read_transitions(source, config, Rules(), actions)
    log = function.rewarded(log) if function else log
    has_signal = (log.reward != log.reward[:1]).any() or log.terminated.any()
    if len(log.reward) >= 100 and not has_signal:
        log.report.notes.append(
            "Every reward is the same and no episode terminates, so no action is better than "
            "another. If episodes end in failure, mark their last rows in a column terminated."
        )
    return log


def read_transitions(source: object, config: DataConfig, rules: Rules, actions: str) -> Log:
    """With rewards of 0, where an objective or a function is to give them."""
    require_polars()
    from nfq.data.joining import join
    from nfq.data.sources import tables
    from nfq.data.transitions import transitions

    report = Report()
    found = tables(source, config, report)
    parts = [transitions(table, config, rules, actions, report) for table in found]
    return join(parts, config, actions, report)


def require_polars() -> ModuleType:
    polars = require("polars", "logs")
    if machine.is_inherited("polars") and not _answers(polars):
        raise NfqError(
            "This process was forked after Polars had started its threads, so it cannot read or "
            'write a log. Start it with multiprocessing.get_context("spawn").'
        )
    return polars


def _answers(polars: ModuleType) -> bool:
    def work() -> None:
        polars.scan_csv(b"x\n2\n1\n").sort("x").collect()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(ANSWER_SECONDS)
    return not thread.is_alive()
