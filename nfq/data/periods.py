"""Lengths of time, as text and as seconds."""

import re

from nfq.base.errors import InputError

DAY = 86_400
UNITS = {"us": 1e-6, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": DAY}
UNIT_WORDS = r"(us|ms|s|m|h|d)(?:ec|econd|in|inute|r|our|ay)?s?"


def to_seconds(period: str) -> float:
    """From text such as 15m. A bare number is seconds."""
    found = re.fullmatch(rf"\s*(\d+\.?\d*)\s*(?:{UNIT_WORDS})?\s*", period)
    if not found or not float(found[1]):
        raise InputError(f"data.period must be a time such as 10s, 15m or 1h, not {period!r}.")
    return float(found[1]) * UNITS[found[2] or "s"]


def as_period(seconds: float) -> str:
    unit = next((x for x in "dhm" if seconds >= UNITS[x] and seconds % UNITS[x] == 0), "s")
    return f"{seconds / UNITS[unit]:.4g}{unit}"
