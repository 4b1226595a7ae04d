"""Importing on use: optional libraries, and the user's own modules."""

import importlib
import os
import sys
from types import ModuleType

from nfq.base.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which cannot be imported ({error}).\n"
            f'Install it from the nfq folder with: pip install ".[{extra}]"'
        ) from None


def import_users_module(name: str) -> ModuleType:
    """As `python -m` would find it. An installed command does not search the current folder."""
    folder = os.getcwd()
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(folder)
        if folder not in sys.path:  # for workers, but too late to hide a library
            sys.path.append(folder)
