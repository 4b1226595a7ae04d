"""Pieces of columns, put end to end or side by side."""

import re

import numpy as np

from nfq.base.errors import InputError
from nfq.data.cells import Label, Values
from nfq.data.log import Report
from nfq.spaces.labels import spelling_key

BLOCK = 8192  # rows


def matrix(columns: list[np.ndarray]) -> np.ndarray:
    """np.stack along axis 1, in blocks of rows that stay in the cache."""
    matrix = np.empty((len(columns[0]), len(columns)), np.float32)
    for start in range(0, len(matrix), BLOCK):
        rows = slice(start, start + BLOCK)
        np.stack([column[rows] for column in columns], axis=1, out=matrix[rows])
    return matrix


def stack(pieces: list[Values], exact: bool, report: Report) -> Values:
    """Pieces of one column end to end, numbered by the sorted labels that occur in them."""
    counts: dict[Label, int] = {}
    kinds = {}
    for piece in pieces:
        if piece.labels is None:
            kinds["numbers"] = piece.origin
            continue
        tally = np.bincount(piece.array, minlength=len(piece.labels))
        for i in np.flatnonzero(tally):
            label = piece.labels[i]
            counts[label] = counts.get(label, 0) + int(tally[i])
            kinds["text" if isinstance(label, str) else "numbers"] = piece.origin
    if len(kinds) > 1:
        raise InputError(
            f"{kinds['text']} holds text, but {kinds['numbers']} holds numbers.\n"
            "If both are labels, name the column in data.categorical."
        )
    if not counts:
        return Values(pieces[0].origin, np.concatenate([piece.array for piece in pieces]))

    commonest: dict[Label, Label] = {}
    spelling = {}
    for label in sorted(sorted(counts), key=lambda label: -counts[label]):
        spelling[label] = commonest.setdefault(_label_key(label, exact), label)
        if spelling[label] != label:
            report.notes.append(f"{pieces[0].origin}: {label!r} was read as {spelling[label]!r}.")
    labels = sorted(commonest.values())
    index = {label: i for i, label in enumerate(labels)}
    arrays = [
        np.array([index.get(spelling.get(s, s), 0) for s in piece.labels or []], np.int32)[
            piece.array
        ]
        for piece in pieces
    ]
    return Values(pieces[0].origin, np.concatenate(arrays), labels)


def _label_key(label: Label, exact: bool) -> Label:
    """The same for two spellings of one label."""
    if not isinstance(label, str):
        return label
    if exact:
        return re.sub(r"^(-?\d+)\.0$", r"\1", label)
    return spelling_key(label)
