"""Arguments that several commands share."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from nfq.errors import InputError


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        value = int(text) if text.isdigit() else float(text)
        if not (value >= least and value % 1 == 0):
            raise argparse.ArgumentTypeError(f"must be a whole number from {least}, not {text}")
        return int(value)

    return whole_number


def add_policy_choice(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--last",
        dest="which",
        action="store_const",
        const="last",
        default="best",
        help="the last policy, not the best",
    )
    parser.add_argument(
        "--policy-seed", type=int, metavar="S", help="which of the run's seeds (default: the best)"
    )


def split_files(words: list[str]) -> tuple[list[str], list[str]]:
    """Paths, and KEY=VALUE settings."""
    settings = [word for word in words if re.match(r"[\w.+]+=", word) and not os.path.exists(word)]
    return [word for word in words if word not in settings], settings


def output_path(text: str, *suffixes: str) -> Path:
    """Where a report, picture or export goes. These can be made again, so they may be replaced."""
    path = Path(text).expanduser()
    if path.suffix.lower() not in suffixes:
        raise InputError(f"--out must end in {' or '.join(suffixes)}, not {path.name!r}.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} to write {path.name} in.")
    return path


def only_json(wanted: bool) -> contextlib.AbstractContextManager[object]:
    """Send what the user's own code prints to stderr, where stdout is for JSON."""
    return contextlib.redirect_stdout(sys.stderr) if wanted else contextlib.nullcontext()
