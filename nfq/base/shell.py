"""Commands for the user to paste."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from nfq.base import machine

# What PowerShell and cmd both take as it is. PowerShell would split a word such as -x.y.
_BARE = re.compile(r"(?!-[^-]*[.:])[\w.:/\\-]+")
# Each of these would end a double-quoted word or be expanded in it, in one shell or the other.
_LIVE = re.compile('[$`%!"\u201c-\u201e]|\\\\$')
_SINGLE_QUOTE = re.compile("['\u2018-\u201b]")


def quote(word: str | Path) -> str:
    """A Path is written so that no command takes it for an option."""
    text = os.fspath(word)
    if isinstance(word, Path) and text.startswith("-"):
        text = os.path.join(os.curdir, text)
    return _quote_for_windows(text) if machine.IS_WINDOWS else shlex.quote(text)


def join(program: str, *words: str | Path) -> str:
    start = quote(program)
    if machine.IS_WINDOWS and start != program:
        start = f"& {start}"  # or PowerShell would only print it
    return " ".join([start, *map(quote, words)])


def _quote_for_windows(text: str) -> str:
    """For both PowerShell and cmd where there is a way, and otherwise for PowerShell."""
    if _BARE.fullmatch(text):
        return text
    if not _LIVE.search(text):
        return f'"{text}"'
    doubled = _SINGLE_QUOTE.sub(r"\g<0>\g<0>", text)
    return f"'{doubled}'"


def mapping(key: str, values: Mapping[str, object]) -> str:
    """The word that sets a key to a whole mapping."""
    pairs = (f"{_spelt(name)}:{_spelt(value)}" for name, value in values.items())
    return quote(f"{key}={{{','.join(pairs)}}}")


def _spelt(value: object) -> str:
    """As on the command line."""
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z]\w*", value):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
