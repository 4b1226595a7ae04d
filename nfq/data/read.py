"""The way from a source to a Log: tables, then transitions, then rewards."""

from nfq.base.imports import require
from nfq.config import DataConfig
from nfq.data.log import Log, Report
from nfq.data.rewards import load_reward_fn, with_rewards


def read_log(source: object, config: DataConfig | None = None, actions: str = "auto") -> Log:
    """Read a path, "minari:ID", a DataFrame, a dict of arrays, or a list of those.

    `actions` is the key of that name. A Log is returned as it is.
    docs/log-format.md gives the rules.
    """
    if isinstance(source, Log):
        return source
    require("polars", "logs")
    from nfq.data.sources import tables
    from nfq.data.transitions import join, transitions

    config, report = config or DataConfig(), Report()
    reward_fn = load_reward_fn(config.reward_fn) if config.reward_fn else None
    parts = [
        transitions(table, config, actions, report) for table in tables(source, config, report)
    ]
    log = join(parts, config, actions, report)
    return with_rewards(log, reward_fn) if reward_fn else log
