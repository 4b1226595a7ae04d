"""Matching labels and column names, however they are spelt."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nfq.base.errors import InputError

# How a plant's log may write 1 and 0.
SWITCHES = dict.fromkeys(("on", "true", "yes", "open", "running", "active"), 1)
SWITCHES |= dict.fromkeys(("off", "false", "no", "closed", "stopped", "inactive"), 0)


def label_index(name: str, labels: Sequence[object], value: object) -> int:
    """Where a value stands among labels, however it is typed: 2, 2.0 and "2" are one label."""
    if value in labels:
        return labels.index(value)
    plain = [_plain(label) for label in labels]
    if _plain(value) not in plain:
        raise InputError(f"{name} is {value!r}, which is not one of {labels!r:.200}.")
    return plain.index(_plain(value))


def _plain(label: object) -> object:
    try:
        numbers = json.loads(label) if isinstance(label, str) else label
        return np.array(numbers, np.float32).ravel().tolist()
    except (TypeError, ValueError):
        return spelling_key(str(label))


def spelling_key(label: str) -> str:
    """What is left of a label without its letter case, its spacing and a final period."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def key(name: str) -> str:
    """A column name with letter case and spacing taken out."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def column_order(wanted: list[str], given: list[str]) -> list[int] | None:
    """Where each wanted column stands among those given, if all are there by name."""
    exact, alike = dict[str, int](), dict[str, int]()
    for at, name in enumerate(given):
        exact.setdefault(name, at)
        alike.setdefault(key(name), at)
    if not all(key(name) in alike for name in wanted):
        return None
    return [exact.get(name, alike[key(name)]) for name in wanted]


def in_column_order(row: Any, columns: list[str]) -> list[Any]:
    """The values of one row: a dict or a pandas Series by their names, anything else as it is."""
    names = list(row.keys()) if hasattr(row, "keys") else []
    if not (isinstance(row, Mapping) or any(isinstance(name, str) for name in names)):
        if isinstance(row, tuple):  # whose parts may differ in size, or be dicts
            entries = dict(_entries("obs", row))
            values = list(entries.values())
            return [values[at] for at in column_order(columns, list(entries)) or range(len(values))]
        return list(np.array(row, object).ravel())
    for entries in _namings(row, names):
        order = column_order(columns, list(entries))
        if order is not None:
            values = list(entries.values())
            return [values[at] for at in order]
    raise InputError(f"An observation needs {columns!r:.300}, but has {names!r:.300}.")


def _namings(row: Any, names: list[Any]) -> Iterator[dict[str, Any]]:
    """As it is, then as the log reader names the parts of vectors and of a Minari observation."""
    as_it_is = {str(name).strip(): row[name] for name in names}
    yield as_it_is
    for prefix in "", "obs_":
        yield dict(x for name, value in as_it_is.items() for x in _entries(prefix + name, value))


def _entries(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping | tuple):
        for part, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _entries(f"{name}_{part}", inner)
    elif np.ndim(value):
        yield from ((f"{name}_{at}", x) for at, x in enumerate(np.array(value, object).ravel()))
    else:
        yield name, value
