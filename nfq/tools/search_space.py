"""What `nfq tune` searches: the user's own ranges and choices, and a default for the rest."""

import os
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, RangeSweep

from nfq.base.errors import InputError
from nfq.config import compose, quoting
from nfq.config.keys import all_keys, as_text
from nfq.config.section import options


class Span(NamedTuple):
    low: float  # whole numbers make a span of whole numbers
    high: float
    log: bool = False
    step: float | None = None


Choices = tuple[str, ...]  # each as it would stand on a command line
Space = dict[str, Span | Choices]

DEFAULT: Space = {
    "fit.gamma": ("0.5", "0.8", "0.9", "0.95", "0.98", "0.99", "0.995", "0.999"),
    "net.hidden": ("[32, 32]", "[64, 64]", "[128, 128]"),
    "optimizer.lr": Span(3e-4, 3e-2, log=True),
    "optimizer.weight_decay": Span(0.0, 0.4),
    "net.shrink": Span(0.03, 1.0, log=True),
    "fit.k": Span(5, 80, log=True),
    "fit.steps_per_target": Span(1, 40, log=True),
    "fit.advantage": Span(0.0, 0.9),
    "fit.n_step": Span(1, 5),
    "collect.epsilon": Span(0.05, 0.7),
    "collect.hold": Span(1, 32, log=True),
}


def in_words(dimension: Span | Choices) -> str:
    if isinstance(dimension, Span):
        ends = f"{dimension.low:g} to {dimension.high:g}"
        return f"{ends}, on a log scale" if dimension.log else ends
    return ", ".join(dimension)


def split_words(words: Sequence[str]) -> tuple[list[str], Space]:
    """The words that fix a key, and the keys that are swept, in Hydra's syntax."""
    fixed: list[str] = []
    swept: Space = {}
    for word, key in zip(words, compose.keys_of(words), strict=True):
        text = word.partition("=")[2]
        choices = quoting.split_at_commas(text)
        if quoting.is_sweep_call(text):
            swept[key] = _read_call(key, text)
        elif len(choices) > 1 and all(choices) and not os.path.exists(text):
            swept[key] = tuple(choices)
        else:
            fixed.append(word)
    return fixed, swept


def _read_call(key: str, text: str) -> Span | Choices:
    with compose.hydra_errors():
        override = OverridesParser.create().parse_override(f"{key}={text}")
        sweep = override.value()
        if not (
            override.is_interval_sweep() or override.is_range_sweep() or override.is_choice_sweep()
        ):
            raise InputError(
                f"{key}={text} is no choice, range or interval, so it cannot be searched."
            )
    if isinstance(sweep, IntervalSweep):
        is_whole = isinstance(sweep.start, int) or int in options(all_keys().get(key))
        number = int if is_whole else float
        low, high = number(sweep.start or 0), number(sweep.end or 0)
        is_log = "log" in sweep.tags
        if low > high or (is_log and low <= 0):
            raise InputError(f"{key}={text} must go from low to high, and above 0 for a log scale.")
        return Span(low, high, is_log)
    if isinstance(sweep, RangeSweep) and isinstance(steps := sweep.range(), range) and steps:
        low, high = sorted((steps[0], steps[-1]))
        is_log = "log" in sweep.tags and low > 0 and abs(steps.step) == 1
        return Span(low, high, is_log, abs(steps.step))
    if choices := tuple(override.sweep_string_iterator()):
        return choices
    raise InputError(f"{key}={text} holds no values.")


def extremes(dimension: Span | Choices) -> Sequence[object]:
    return (dimension.low, dimension.high) if isinstance(dimension, Span) else dimension


def default_space(start: dict[str, Any], given: Collection[str], swept: Space) -> Space:
    """For the keys that the user has left open. Each range holds the starting value."""
    if "preset" in swept:  # or the same values would override every preset
        return {}
    skipped = set(given)
    if not start["collect.steps"]:
        skipped |= {"collect.epsilon", "collect.hold"}
    if not (start["env.id"] or start["eval.env.id"]):  # an estimate is itself discounted
        skipped.add("fit.gamma")
    if start["actions"] == "continuous":
        skipped |= {"net.shrink", "fit.advantage"}
    if "net" in given or start["init_from"] or start["net.module"]:
        skipped.add("net.hidden")
    if "optimizer" in swept or "optimizer.name" in swept:  # each has a rate of its own
        skipped |= {"optimizer.lr", "optimizer.weight_decay"}
    space: Space = {}
    for key, dimension in DEFAULT.items():
        if key in skipped:
            continue
        if isinstance(dimension, Span):
            low, high = min(dimension.low, start[key]), max(dimension.high, start[key])
            space[key] = dimension._replace(low=low, high=high)
        else:
            space[key] = tuple(dict.fromkeys([*dimension, as_text(start[key])]))
    return space
