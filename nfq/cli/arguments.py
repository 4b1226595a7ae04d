"""Arguments that several commands share."""

import argparse
import contextlib
import ctypes
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from nfq.base.errors import InputError
from nfq.config import Config, replace
from nfq.config.compose import keys_of, read_changes
from nfq.config.prepare import evaluation_env
from nfq.run import folder


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        value = int(text) if text.isdigit() else float(text)
        if not (value >= least and value % 1 == 0):
            raise argparse.ArgumentTypeError(f"must be a whole number from {least}, not {text}")
        if value >= 2**62:
            raise argparse.ArgumentTypeError(f"{text} is too large")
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


def change_config(config: Config, words: list[str], *keys: str) -> Config:
    """For a command that reads only the keys that start like those given."""
    changes = read_changes(config, words)
    for key in changes:
        if not key.startswith(keys):
            names = ", ".join(f"{name}*" if name.endswith(".") else name for name in keys)
            raise InputError(f"{key} has no effect here. This command takes {names}; see --help.")
    return replace(config, changes)


def check_saved(run: str, key: str, words: list[str]) -> None:
    """That a setting which the command needs is in the run's config, or else among the words."""
    given = any(name.startswith(key) for name in keys_of(words))
    if key in folder.unsaved_settings(run) and not given:
        raise InputError(
            f"This run's {key} came from Python and could not be saved. Add "
            f"{key.removeprefix('eval.')}=... to the command, or use the policy from Python."
        )


def playing_config(run: str, words: list[str], *keys: str) -> Config:
    """A run's config, whose `env` is the one that it evaluates in, changed by the words."""
    for key in "kwargs", "wrappers":
        check_saved(run, f"env.{key}", words)
        check_saved(run, f"eval.env.{key}", [f"eval.{word.lstrip('+')}" for word in words])
    config = folder.read_config(run)
    config.env = evaluation_env(config)
    return change_config(config, words, *keys)


@contextlib.contextmanager
def only_json(wanted: bool) -> Iterator[None]:
    """Send what the user's own code prints to stderr, where stdout is for JSON."""
    if not wanted:
        yield
        return
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)  # a simulator in C writes past sys.stdout, into a buffer of its own
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(stdout, 1)
        os.close(stdout)
