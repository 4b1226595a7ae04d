"""A forked process has its parent's libraries, but not their threads. Waiting for those hangs."""

import os
import sys

_inherited: set[str] = set()


def watch() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _inherited.update(sys.modules))


def is_inherited(module: str) -> bool:
    """Whether it was imported before a fork that made this process."""
    return module in _inherited
