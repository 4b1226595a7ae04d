"""Seeded properties of the reader: random logs, spelt and damaged in random ways."""

import csv
import io
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nfq

NAMES = ["level", "Temp (°C)", "flow, in", 'the "big" pump', "x;y"]
LABELS = ["open", "half way", "zu", "a,b", "größer"]
FLAGS = [("0", "1"), ("false", "true"), ("No", "Yes"), ("FALSE", "TRUE")]


def random_log(rng):
    lengths = rng.integers(2, 7, size=rng.integers(2, 6))
    episode = np.repeat(np.arange(len(lengths)), lengths)
    is_last = np.append(np.diff(episode) > 0, True)
    names = rng.permutation(NAMES)[: rng.integers(1, 4)].tolist()
    return {
        **{name: rng.uniform(-99, 99, len(episode)).round(2) for name in names},
        "episode": episode,
        "action": rng.choice(LABELS, len(episode)),
        "reward": rng.uniform(-9, 9, len(episode)).round(2),
        "terminated": is_last & (rng.random(len(episode)) < 0.5),
    }


def spelt(columns, rng):
    """As the bytes of a text file."""
    mark, flags = rng.choice([".", ","]), FLAGS[rng.integers(len(FLAGS))]

    def cell(value):
        if isinstance(value, bool):
            return flags[value]
        return f"{value:.2f}".replace(".", mark) if isinstance(value, float) else value

    text, newline = io.StringIO(), rng.choice(["\n", "\r\n"])
    quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][rng.integers(2)]
    separator = str(rng.choice(list(",;\t|")))
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=newline)
    writer.writerows([["Exported on Monday"], []][: rng.integers(3)])
    writer.writerow(columns)
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        writer.writerows([map(cell, row), []][: 1 + (rng.random() < 0.1)])
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


@pytest.mark.parametrize("case", range(100))
def test_any_spelling_gives_the_logs_transitions(read, case):
    rng = np.random.default_rng(case)
    columns = random_log(rng)
    log = read(spelt(columns, rng))
    obs = np.float32([columns[name] for name in columns if name in NAMES]).T
    goes_on = np.append(np.diff(columns["episode"]) == 0, False)
    rows = np.flatnonzero(goes_on | columns["terminated"])
    assert log.obs_columns == [name for name in columns if name in NAMES]
    assert_array_equal(log.obs, obs[rows])
    assert_array_equal(log.next_obs, obs[rows + goes_on[rows]])
    assert_array_equal(log.reward, np.float32(columns["reward"][rows]))
    assert_array_equal(log.terminated, columns["terminated"][rows])
    assert [log.actions[at] for at in log.action] == columns["action"][rows].tolist()


@pytest.mark.parametrize("case", range(100))
def test_a_damaged_file_is_refused_by_name_or_gives_sound_rows(read, case):
    rng = np.random.default_rng(case)
    content = bytearray(spelt(random_log(rng), rng))
    at = rng.integers(len(content))
    content[at : at + rng.choice([0, 1, 9, 10_000])] = rng.bytes(rng.integers(3))
    try:
        log = read(bytes(content))
    except nfq.NfqError as error:
        assert re.search(r"log\.csv|data\.\w+", str(error))
    else:
        assert np.isfinite([log.obs, log.next_obs]).all() and np.isfinite(log.reward).all()
        assert len(log.obs) == len(log.action)
        assert set(log.action.tolist()) == set(range(len(log.actions)))
