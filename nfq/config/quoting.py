"""Quotes the value of a KEY=VALUE word, so that Hydra's grammar takes any path or name.

Unquoted, Hydra fails on =, parentheses, a leading ~ and letters outside ASCII, and it reads a
column named 007 as the number 7.
"""

import os
import re
from collections.abc import Callable
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from nfq.config.keys import all_keys
from nfq.config.section import options

_QUOTED = r""""[^"]*"|'[^']*'"""
_SWEEP_CALL = re.compile(r"(choice|glob|range|interval|sort|shuffle|tag|int|float)\(.*\)")
_UNTROUBLED = re.compile(r"[\w.+\-/:@%*?| ]*", re.ASCII)
_ENTRY = re.compile(rf"\s*({_QUOTED}|[^:]*)\s*:(.*)", re.DOTALL)
_ENCODED = "nfq_hex_"
_NAME_IN_LIST = re.compile(rf"\s*({_QUOTED}|[^,]+)")


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def is_sweep_call(text: str) -> bool:
    return bool(_SWEEP_CALL.fullmatch(text))


def is_sweep(text: str) -> bool:
    return is_sweep_call(text) or len(split_at_commas(text)) > 1


def split_at_commas(text: str) -> list[str]:
    """At those that are outside quotes and brackets."""
    parts = [""]
    depth = 0
    for token in re.findall(rf"{_QUOTED}|.", text, re.DOTALL):
        if token in ("[", "{", "("):
            depth += 1
        elif token in ("]", "}", ")"):
            depth -= 1
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def quote_value(key: str, text: str) -> str:
    return _quote_names(text) if _holds_names(key) else _quote_items(text)


def _holds_names(key: str) -> bool:
    kinds = options(all_keys().get(key))
    if any(kind in (int, float, list[list[int] | str]) for kind in kinds):
        return False
    return any(kind in (str, list[str], Any) for kind in kinds)


def _quote_names(text: str) -> str:
    """A name, a list of names or null. A name stays text even if it looks like a number."""
    if text == "null":
        return text
    if text.startswith("[") and text.endswith("]") and not os.path.exists(text):
        names = [quote(unquote(name.strip())) for name in _NAME_IN_LIST.findall(text[1:-1])]
        return f"[{','.join(names)}]"
    return quote(unquote(text))


def _quote_items(text: str) -> str:
    """Any value. Hydra gives the types, and only what it would fail on is quoted."""
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        return f"[{','.join(map(_quote_items, split_at_commas(text[1:-1])))}]"
    if text.startswith("{") and text.endswith("}"):
        return f"{{{','.join(map(_quote_entry, split_at_commas(text[1:-1])))}}}"
    if _UNTROUBLED.fullmatch(text) or text != unquote(text):
        return text
    return quote(text)


def _quote_entry(text: str) -> str:
    entry = _ENTRY.fullmatch(text)
    if not entry:
        return text
    return f"{encode_key(unquote(entry[1].strip()))}:{_quote_items(entry[2])}"


def encode_key(key: str) -> str:
    """Hydra has no quotes for a mapping's keys, so one such as `Flow (l/s)` goes in hexadecimal.

    So does one such as 1e3, which Hydra would read as a number and spell otherwise.
    """
    if re.fullmatch(r"[\w.-]*", key, re.ASCII) and not _is_respelled(key):
        return key
    return _ENCODED + key.encode().hex()


def _is_respelled(key: str) -> bool:
    try:
        number = float(key)
    except ValueError:
        return False
    return key not in (str(number), f"{number:.0f}")


def decode_keys(text: str, spell: Callable[[str], str] = str) -> str:
    """With each encoded key as it was typed, or as `spell` writes that."""
    return re.sub(
        rf"{_ENCODED}((?:[0-9a-f]{{2}})+)", lambda x: spell(bytes.fromhex(x[1]).decode()), text
    )


def unquote(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else text
