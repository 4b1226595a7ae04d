"""Random streams, addressed by a seed's value, a purpose and a counter.

No stream has state. So a seed draws the same numbers alone or among others, evaluation cannot
disturb training, and a checkpoint needs no generator.
"""

import enum
from typing import Any

import numpy as np

Key = Any  # a uint64, or an array of them


class Purpose(enum.IntEnum):
    WEIGHTS = 1
    MINIBATCH = 2
    EXPLORE = 3
    TRAIN_EPISODE = 4
    CHECK_EPISODE = 5
    CONFIRM_EPISODE = 6
    TEST_EPISODE = 7
    HINTS = 8
    LOG = 9
    FINAL_EPISODE = 10
    REPORT_EPISODE = 11
    TARGET_NOISE = 12
    NOVELTY = 13
    GOALS = 14


class LogStream(enum.IntEnum):
    """Tells apart the streams of `Purpose.LOG`. No run has both a guard and a plant."""

    BEHAVIOUR = 1
    SCORE = 2
    ENSEMBLE = 3
    FORETELLING = 4
    GUARD = 5
    FRESH_ESTIMATE = 6
    NOISY_LESSONS = 7
    CONFOUNDING = 8
    PLANT_MEMBERS = 3
    PLANT_TUNING = 4


def generator(seed: int, purpose: Purpose, counter: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(int(seed), spawn_key=(purpose, counter)))


def mix(key: Key, part: Key) -> Key:
    """SplitMix64's finaliser. Kernels call it too."""
    key = key + part + np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


def as_uniform(key: Key) -> Any:
    return (key >> np.uint64(11)) * 2.0**-53


def derive(*parts: int | np.ndarray) -> np.ndarray:
    """One well-mixed uint64 for each element of the broadcast parts."""
    key = np.zeros(1, np.uint64)
    for part in parts:
        key = mix(key, np.asarray(part).astype(np.uint64))
    return key


def uniform(*parts: int | np.ndarray) -> np.ndarray:
    """Like `derive`, as numbers in [0, 1)."""
    return as_uniform(derive(*parts))


def episode_seeds(seeds: np.ndarray, purpose: Purpose, *counters: int | np.ndarray) -> np.ndarray:
    """Seeds for `reset`. They are below 2 ** 31, which every simulator takes."""
    return (derive(seeds, int(purpose), *counters) >> np.uint64(33)).astype(np.int64)
