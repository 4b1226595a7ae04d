"""Seeded properties of the config, over every key."""

import math
import typing
from pathlib import Path

import numpy as np
import pytest

import nfq
from nfq.config import saved, yaml_files
from nfq.config.keys import all_fields, flatten, nest, replace
from nfq.config.section import LARGEST_COUNT, options

NUMBERS = {key: x for key, x in all_fields().items() if {int, float} & set(options(x.type))}
TEXTS = (
    "a b",
    "é,ü",
    "1e3",
    "null",
    "yes",
    "x=(1)",
    "~/a",
    "it's",
    '"',
    "a\\",
    "#",
    "[",
    "0x1F",
    "%",
)


def ends(spec):
    """The least and the most that a key takes."""
    limits, is_whole = spec.metadata, int in options(spec.type)
    low = limits.get("at_least", math.nextafter(limits.get("above", -1e300), math.inf))
    high = limits.get("at_most", LARGEST_COUNT if is_whole else 1e300)
    if "below" in limits:
        high = limits["below"] - 1 if is_whole else math.nextafter(limits["below"], -math.inf)
    return low, high


def random_changes(rng):
    changes = {}
    for key in rng.permutation(list(all_fields()))[:25].tolist():
        spec = all_fields()[key]
        kinds = [typing.get_origin(x) or x for x in options(spec.type)]
        if key in NUMBERS:
            low, high = ends(spec)
            changes[key] = [low, high, min(low + 1, high)][rng.integers(3)]
        elif "one_of" in spec.metadata:
            changes[key] = str(rng.choice(spec.metadata["one_of"]))
        elif bool in kinds:
            changes[key] = bool(rng.integers(2))
        elif str in kinds:
            changes[key] = str(
                rng.choice([x for x in TEXTS if x != "null" and list not in kinds] or ["a"])
            )
    return changes


@pytest.mark.parametrize("key", NUMBERS)
def test_a_number_is_taken_up_to_its_limits_and_refused_by_name_beyond(key):
    low, high = ends(NUMBERS[key])
    for value in low, high:
        assert flatten(replace(nfq.Config(), {key: value}).to_dict())[key] == value
    beyond = [x for x in (low - 1, high + 1) if abs(x) < 1e299]
    for value in *beyond, math.nan, math.inf, 10**400, True, [[1]]:
        with pytest.raises(nfq.NfqError, match=f"^{key} must be"):
            replace(nfq.Config(), {key: value})


@pytest.mark.parametrize("case", range(12))
def test_words_a_preset_and_a_saved_config_all_mean_the_same(case):
    changes = random_changes(np.random.default_rng(case))
    config = replace(nfq.Config(), changes)
    words = [f"{key}={str(x).lower() if isinstance(x, bool) else x}" for key, x in changes.items()]
    assert nfq.load_config(*words) == config
    Path("mine.yaml").write_text(yaml_files.dump(nest(changes, {})), encoding="utf-8")
    assert nfq.load_config("preset=mine.yaml") == config
    saved.write_config(Path("config.yaml"), config, [])
    assert saved.read_config(Path("config.yaml")).config == config


@pytest.mark.parametrize(
    "word",
    [
        *(f"{key}=1e9" for key in ("eval.episodes", "env.history", "env.levels", "fit.n_step")),
        *("collect.hold=1e9", "collect.timeout=1e9", "threads=1e6", "buffer.capacity=1e15"),
    ],
)
def test_a_huge_number_is_refused_before_anything_is_written(cli, word):
    assert word.partition("=")[0] in cli("train", word, status=2)
    assert not list(Path().iterdir())
