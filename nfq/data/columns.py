"""Which column of a table plays which part."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data import successors
from nfq.data.clock import is_time_of_day
from nfq.data.headers import DATE_OR_TIME
from nfq.data.log import Rules
from nfq.data.table import Table, listed
from nfq.spaces.labels import SWITCHES, key

CLOCK = re.compile(r"(time|timestamp|date|step)(_?[(\[].*[)\]])?")  # a unit may follow
OTHER_CLOCK = re.compile(
    r"(date_?time|date/time|t_stamp|time_stamp|ts|time_(ms|s|sec|min|h|utc))(_?\(.*)?"
)
INDEX = re.compile(r"|#|index|unnamed:_\d+|_index_level_\d+_")  # as pandas names one
STARTS = re.compile(r"episode_starts?|is_first|new_episode")
# Taken for observations, these would leak the outcome and leave episodes joined.
LOOKALIKES = {
    "terminated": r"(is_)?(dones?|terminals?)|terminations?",
    "truncated": r"timeouts|truncations?",
    "episode": r"episodes|(ep|episode)_?(id|index|no|number)",
}


@dataclass
class Columns:
    """Names as the table spells them."""

    obs: list[str]
    next_obs: list[str]  # one for each of obs, or none at all
    action: str
    actuators: list[str]  # where the action has a column for each; `action` is then the first
    reward: str | None
    episode: str | None
    terminated: str | None
    truncated: str | None
    starts: str | None  # flags the first row of each episode
    categorical: list[str]
    clocks: list[str]
    masks: dict[str, str]  # an action's label -> the column that says whether it is allowed
    next_masks: dict[str, str]
    rules: Rules

    @property
    def values(self) -> list[str]:
        """Those that make up a transition."""
        names = *self.obs, *self.next_obs, self.action, *self.actuators[1:], self.reward
        return [name for name in names if name]

    def ignored(self, table: Table) -> list[str]:
        marks = self.episode, self.terminated, self.truncated, self.starts
        used = {*self.values, *marks, *self.masks.values(), *self.next_masks.values()}
        return [
            name or f"(column {i + 1}, no name)"
            for i, name in enumerate(table.header)
            if name not in used and (name or table.frame.to_series(i).count())
        ]


def find_columns(table: Table, config: DataConfig, rules: Rules) -> Columns:
    if not config.tag:
        _refuse_missing_header(table)
    actuators = [_need_action(table, config, name) for name in _actuators(table, config)]
    action = actuators[0] if actuators else _need_action(table, config, config.action_names[0])
    needs_no_reward = config.reward_fn or not rules.needs_reward
    reward = table.find(config.reward)
    if not needs_no_reward:
        reward = _need_reward(table, config)
    marks = _marks(table, config)
    starts = None if config.literal else _matching(table, STARTS, config)
    masks, next_masks = _mask_columns(table, config)
    roles = action, *actuators[1:], reward, *marks.values(), starts
    taken = [name for name in (*roles, *masks.values(), *next_masks.values()) if name]
    clocks = _clocks(table, config, rules, taken)
    times = [name for name in clocks if key(name) != "step"]
    if config.time_format and not config.time and len(times) > 1:
        raise InputError(
            f"{table.source}: data.time_format could be for any of {listed(times)}.\n"
            "Name the clock with data.time, or list a date's column and a time's there."
        )

    forms = successors.sure_forms(config.literal or rules.is_time_series)
    obs = _observations(table, config, taken + clocks, forms)
    if rules.only_amounts:
        obs = _amounts(table, config, rules, obs, taken)
    if not obs:
        raise InputError(f"{table.source} has no observation columns. Name them with data.obs.")
    for name, uses in Counter(obs + taken).items():
        if uses > 1:
            raise InputError(
                f"{table.source}: column {name!r} is used twice. "
                "Check data.obs, data.action and data.reward."
            )
    _refuse_lookalikes(table, marks, obs, chosen=config.obs is not None)
    if config.obs is None and not (config.literal or rules.is_time_series):
        successors.refuse_unsure(table, obs)

    categorical = [table.need(name, "data.categorical") for name in config.categorical or []]
    if stray := set(categorical) - {*obs, action}:
        raise InputError(
            f"{table.source}: data.categorical names {stray.pop()!r}, "
            "which is not an observation or the action."
        )
    next_obs = successors.find_successors(table, obs, forms)
    if next_obs and masks.keys() != next_masks.keys():
        raise InputError(
            f"{table.source} has next_ columns for its observations, so each {config.mask}_ column "
            "needs one too.\nAdd them, or set data.mask=null to read them as observations."
        )
    return Columns(
        obs,
        next_obs,
        action,
        actuators,
        None if needs_no_reward else reward,
        **marks,
        starts=starts,
        categorical=categorical + [name for name in table.categorical if name in obs],
        clocks=[name for name in clocks if name not in obs],
        masks=masks,
        next_masks=next_masks,
        rules=rules,
    )


def _refuse_missing_header(table: Table) -> None:
    names = pl.Series(table.header, dtype=pl.String).str.replace(",", ".")
    is_counted = table.header == [str(at) for at in range(len(names))]  # as pandas numbers them
    if names.cast(pl.Float64, strict=False).count() > len(names) / 2 and not is_counted:
        raise InputError(
            f"{table.source}: the header is missing, since the first line holds numbers.\n"
            "Add a line that names the columns, such as level,action,reward."
        )


def _need_action(table: Table, config: DataConfig, name: str) -> str:
    try:
        return table.need(name, "data.action")
    except InputError as error:
        hint = "If the file has a row for each tag and time, set data.tag and data.value."
        raise InputError(str(error) if config.tag else f"{error} {hint}") from None


def _need_reward(table: Table, config: DataConfig) -> str:
    try:
        return table.need(config.reward, "data.reward")
    except InputError as error:
        hint = "For a plant's log, state the objective, as in plant.track={level:level_sp}."
        raise InputError(f"{error} {hint}") from None


def _marks(table: Table, config: DataConfig) -> dict[str, str | None]:
    named = {role: getattr(config, role) for role in LOOKALIKES}
    return {
        role: table.need(name, f"data.{role}") if name else table.find(role)
        for role, name in named.items()
    }


def _matching(table: Table, pattern: re.Pattern[str], config: DataConfig) -> str | None:
    """The first such column that is not listed as an observation."""
    observed = [key(name) for name in config.obs or ()]
    names = [name for name in table.header if key(name) not in observed]
    return next((name for name in names if pattern.fullmatch(key(name))), None)


def _clocks(table: Table, config: DataConfig, rules: Rules, taken: list[str]) -> list[str]:
    if config.time:
        names = [config.time] if isinstance(config.time, str) else config.time
        return [table.need(name, "data.time") for name in names]
    clocks = [name for name in table.header if CLOCK.fullmatch(key(name)) and name not in taken]
    if rules.is_time_series and (other := _matching(table, OTHER_CLOCK, config)):
        return [other, *clocks]
    if rules.is_time_series and not clocks:
        return [name for name in table.header if name and _holds_times(table[name])]
    return clocks


def find_readings_clocks(table: Table, config: DataConfig) -> list[str]:
    """In a table with a row for each tag: one column, or a date's and a time's."""
    dated = [name for name in table.header if name and _holds_times(table[name])]
    rules = Rules(is_time_series=True)
    clocks = dated if dated and not config.time else _clocks(table, config, rules, [])
    is_pair = len(clocks) == 2 and is_time_of_day(table[clocks[1]])
    if not (config.time or len(clocks) == 1 or is_pair):
        raise InputError(
            f"{table.source}: name the column with each reading's time in data.time. "
            f"Its columns are: {listed(table.header)}."
        )
    return clocks


def _holds_times(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype.is_temporal()
    return bool(cells.drop_nulls()[:1].str.contains(DATE_OR_TIME).any())


def _observations(
    table: Table, config: DataConfig, taken: list[str], forms: tuple[str, ...]
) -> list[str]:
    if config.obs is not None:
        names = [name for wanted in config.obs for name in _with_entries(table, wanted)]
        return sorted((table.need(name, "data.obs") for name in names), key=table.place)
    following = successors.successor_keys(table.header, forms)
    return [
        table.need(name, "data.obs")
        for name in table.header
        if name not in taken
        and not CLOCK.fullmatch(key(name))
        and not INDEX.fullmatch(key(name))
        and key(name) not in following
    ]


def _amounts(
    table: Table, config: DataConfig, rules: Rules, obs: list[str], taken: list[str]
) -> list[str]:
    """Those that are required always count. Of the others, only those with numbers."""
    if config.categorical:
        raise InputError("This log is read as amounts alone. Leave out data.categorical.")
    needed = [table.need(x, asker) for asker, names in rules.required.items() for x in names]
    if config.obs is None:
        obs = [name for name in obs if _has_amounts(table[name])]
    return sorted({*obs, *needed} - set(taken), key=table.place)


def _has_amounts(cells: pl.Series) -> bool:
    if cells.dtype.is_float():
        return bool(cells.is_finite().any())
    if cells.dtype != pl.String:
        return bool(cells.count()) and not cells.dtype.is_temporal()
    words = cells.drop_nulls().str.strip_chars().str.to_lowercase()
    is_number = words.str.contains(r"^[-+\u2212]?[\d\s'.,]+(e[-+]?\d+)?$")
    is_number &= ~words.str.contains(r"^\d\d?\.\d\d?\.\d+$")  # a date
    is_switch = words.is_in(list(SWITCHES))
    return bool(is_number.any() or is_switch.sum() > len(words) / 2)


def _with_entries(table: Table, name: str) -> list[str]:
    """The column of that name, or else name_0, name_1 and so on, if there are such."""
    if table.find(name):
        return [name]
    numbered = (f"{name}_{at}" for at in itertools.count())
    return list(itertools.takewhile(table.find, numbered)) or [name]


def _actuators(table: Table, config: DataConfig) -> list[str]:
    """Those that data.action lists, or action_0, action_1 and so on where there is no `action`."""
    if not isinstance(config.action, str):
        return config.action
    entries = _with_entries(table, config.action)
    return [] if entries == [config.action] else entries


def _mask_columns(table: Table, config: DataConfig) -> tuple[dict[str, str], dict[str, str]]:
    masks: dict[str, str] = {}
    next_masks: dict[str, str] = {}
    if not config.mask:
        return masks, next_masks
    observed = {key(name) for name in config.obs or ()}
    pattern = rf"\s*(next_)?({re.escape(config.mask)}_(.+?))\s*"
    for name in table.header:
        found = re.fullmatch(pattern, name, re.IGNORECASE)
        if found and key(found[2]) not in observed:
            (next_masks if found[1] else masks)[found[3]] = name
    return masks, next_masks


def _refuse_lookalikes(
    table: Table, marks: dict[str, str | None], obs: list[str], chosen: bool
) -> None:
    for role, pattern in LOOKALIKES.items():
        for name in table.header:
            if not re.fullmatch(pattern, key(name)) or name in marks.values():
                continue
            if chosen and name in obs:
                continue
            if name in obs or not marks[role]:
                fix = "Leave it out with data.obs" if marks[role] else f"Say data.{role}={name}"
                if role == "terminated" and not marks[role]:
                    fix += ", unless it also marks time limits, which belong in a column truncated"
                raise InputError(
                    f"{table.source}: column {name!r} looks like {role!r} by another name.\n"
                    f"{fix}. If it is an observation, list it in data.obs."
                )
