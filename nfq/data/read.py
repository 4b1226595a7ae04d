"""The way from a source to a Log: tables, then transitions, then rewards."""

from nfq.config import DataConfig, PlantConfig
from nfq.data.library import require_polars
from nfq.data.log import Log, Report
from nfq.data.rewards import RewardFunction


def read_log(source: object, config: DataConfig | None = None, actions: str = "auto") -> Log:
    """Read a path, "minari:ID", a DataFrame, a dict of arrays, or a list of those.

    `actions` is the key of that name. A Log is returned as it is.
    docs/log-format.md gives the rules.
    """
    if isinstance(source, Log):
        return source
    config = config or DataConfig()
    function = RewardFunction(config.reward_fn) if config.reward_fn else None
    log = read_transitions(source, config, PlantConfig(), actions)
    log = function.rewarded(log) if function else log
    has_signal = (log.reward != log.reward[:1]).any() or log.terminated.any()
    if len(log.reward) >= 100 and not has_signal:
        log.report.notes.append(
            "Every reward is the same and no episode terminates, so no action is better than "
            "another. If episodes end in failure, mark their last rows in a column terminated."
        )
    return log


def read_transitions(source: object, config: DataConfig, plant: PlantConfig, actions: str) -> Log:
    """With rewards of 0, where an objective or a function is to give them."""
    require_polars()
    from nfq.data.joining import join
    from nfq.data.sources import tables
    from nfq.data.transitions import transitions

    report = Report()
    found = tables(source, config, report)
    parts = [transitions(table, config, plant, actions, report) for table in found]
    return join(parts, config, actions, report)
