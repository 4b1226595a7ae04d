"""The columns that hold the observation after the action."""

from nfq.base.errors import InputError
from nfq.data.table import Table, listed
from nfq.spaces.labels import key

SURE = "next_{}", "next{}", "{}_next", "{}next", "{}'", "{}_prime"
# new_orders may be an observation beside orders, and sp a setpoint.
UNSURE = "new_{}", "new{}", "{}_new", "{}p", "{}2", "{}_"


def _spellings(name: str, forms: tuple[str, ...]) -> list[str]:
    """In a vector's entry, such as obs_0, the mark may also go on the vector's name."""
    stem, _, number = name.rpartition("_")
    inside = [f"{form.format(stem)}_{number}" for form in forms if stem and number.isdigit()]
    return list(dict.fromkeys(map(key, [form.format(name) for form in forms] + inside)))


def sure_forms(is_literal: bool) -> tuple[str, ...]:
    return SURE[:1] if is_literal else SURE


def successor_keys(header: list[str], forms: tuple[str, ...]) -> set[str]:
    return {spelling for name in header if name for spelling in _spellings(name, forms)}


def find_successors(table: Table, obs: list[str], forms: tuple[str, ...]) -> list[str]:
    """One for each observation, or none at all."""
    names = {key(name) for name in set(table.header) - set(obs)}
    found = {
        name: next((table.find(x) for x in _spellings(name, forms) if x in names), None)
        for name in obs
    }
    present = [following for following in found.values() if following]
    if present and len(present) < len(obs):
        missing = [f"next_{name}" for name, following in found.items() if not following]
        raise InputError(
            f"{table.source} has {present[0]!r} but not {listed(missing)}.\n"
            "Give a next_ column for every observation or for none, or choose with data.obs."
        )
    return present


def refuse_unsure(table: Table, obs: list[str]) -> None:
    """Where half the observations look like the successors of the other half."""
    names = {key(name): name for name in obs}
    for form in UNSURE:
        is_short_form = "new" not in form
        pairs = [
            (name, names[spelling])
            for name in obs
            for spelling in _spellings(name, (form,))
            if spelling in names and spelling != key(name)
            if not is_short_form or key(name).split("_")[0] in ("s", "state", "obs", "observation")
        ]
        if 2 * len(pairs) == len(obs):
            name, following = pairs[0]
            raise InputError(
                f"{table.source}: column {following!r} looks like the value of {name!r} after the "
                f"action.\nIf it is, rename it to next_{name}. If it is an observation, list the "
                "observations in data.obs."
            )
