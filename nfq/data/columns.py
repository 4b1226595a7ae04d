"""Which column of a table plays which part."""

import itertools
import re
from dataclasses import dataclass

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data.table import Table, key

CLOCK = re.compile(r"(time|timestamp|date|step)(_?[(\[].*[)\]])?")  # a unit may follow
INDEX = re.compile(r"|#|index|unnamed:_\d+|_index_level_\d+_")  # as pandas names one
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
    categorical: list[str]
    clocks: list[str]
    ignored: list[str]
    masks: dict[str, str]  # an action's label -> the column that says whether it is allowed
    next_masks: dict[str, str]


def find_columns(table: Table, config: DataConfig) -> Columns:
    def need(wanted: str, setting: str) -> str:
        if name := table.find(str(wanted)):
            return name
        raise InputError(
            f"{table.source} has no column {wanted!r}. Its columns are: {_listed(table.header)}.\n"
            f"Name the right one with data.{setting}."
        )

    actuators = [need(name, "action") for name in _actuators(table, config)]
    action = actuators[0] if actuators else need(config.action_names[0], "action")
    reward = table.find(config.reward) if config.reward_fn else need(config.reward, "reward")
    marks = {role: table.find(role) for role in LOOKALIKES}
    masks, next_masks = _mask_columns(table, config)
    roles = action, *actuators[1:], reward, *marks.values(), *masks.values(), *next_masks.values()
    taken = [name for name in roles if name]
    clocks = [name for name in table.header if CLOCK.fullmatch(key(name)) and name not in taken]
    if config.obs is None:
        following = {key(f"next_{name}") for name in table.header}
        obs = [
            need(name, "obs")
            for name in table.header
            if name not in taken + clocks
            and not INDEX.fullmatch(key(name))
            and key(name) not in following
        ]
    else:
        obs = sorted((need(name, "obs") for name in config.obs), key=table.header.index)
    if not obs:
        raise InputError(f"{table.source} has no observation columns. Name them with data.obs.")
    for name in obs + taken:
        if (obs + taken).count(name) > 1:
            raise InputError(
                f"{table.source}: column {name!r} is used twice. "
                "Check data.obs, data.action and data.reward."
            )
    _refuse_lookalikes(table, marks, obs, chosen=config.obs is not None)

    categorical = [need(name, "categorical") for name in config.categorical or []]
    if stray := set(categorical) - {*obs, action}:
        raise InputError(
            f"{table.source}: data.categorical names {stray.pop()!r}, "
            "which is not an observation or the action."
        )
    next_obs = _next_columns(table, obs)
    if next_obs and masks.keys() != next_masks.keys():
        raise InputError(
            f"{table.source} has next_ columns for its observations, so each {config.mask}_ column "
            "needs one too.\nAdd them, or set data.mask=null to read them as observations."
        )
    used = {
        *obs,
        *next_obs,
        action,
        *actuators,
        *marks.values(),
        None if config.reward_fn else reward,
    }
    used |= {*masks.values(), *next_masks.values()}
    ignored = [
        name or f"(column {i + 1}, no name)"
        for i, name in enumerate(table.header)
        if name not in used and (name or table.frame.to_series(i).count())
    ]
    return Columns(
        obs,
        next_obs,
        action,
        actuators,
        None if config.reward_fn else reward,
        **marks,
        categorical=categorical,
        clocks=[name for name in clocks if name not in obs],
        ignored=ignored,
        masks=masks,
        next_masks=next_masks,
    )


def _actuators(table: Table, config: DataConfig) -> list[str]:
    """Those that data.action lists, or action_0, action_1 and so on where there is no `action`."""
    if not isinstance(config.action, str):
        return config.action
    if table.find(config.action):
        return []
    numbered = (f"{config.action}_{at}" for at in itertools.count())
    return list(itertools.takewhile(table.find, numbered))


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


def _next_columns(table: Table, obs: list[str]) -> list[str]:
    found = [table.find(f"next_{name}") for name in obs]
    present = [name for name in found if name and name not in obs]
    if present and len(present) < len(obs):
        missing = [f"next_{name}" for name, f in zip(obs, found, strict=True) if f not in present]
        raise InputError(
            f"{table.source} has {present[0]!r} but not {_listed(missing)}.\n"
            "Give a next_ column for every observation or for none, or choose with data.obs."
        )
    return present


def _refuse_lookalikes(
    table: Table, marks: dict[str, str | None], obs: list[str], chosen: bool
) -> None:
    for role, pattern in LOOKALIKES.items():
        for name in table.header:
            if not re.fullmatch(pattern, key(name)) or (chosen and name in obs):
                continue
            if name in obs or not marks[role]:
                rename = f"Rename it to {role}" + (
                    ", with time limits in a column truncated" if role == "terminated" else ""
                )
                fix = "Leave it out with data.obs" if marks[role] else rename
                raise InputError(
                    f"{table.source}: column {name!r} looks like {role!r} by another name.\n"
                    f"{fix}. If it is an observation, list it in data.obs."
                )


def _listed(names: list[str]) -> str:
    listed = ", ".join(repr(name[:40]) for name in names[:30])
    return f"{listed}, ..." if len(names) > 30 else listed
