"""Importing on use: optional libraries, and the user's own modules."""

import importlib
import os
import pkgutil
import sys
from types import ModuleType
from typing import Any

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


def importable_name(function: object) -> str | None:
    """As `module:name`, if another process could import it by that."""
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
    if module == "__main__" or getattr(sys.modules.get(str(module)), name, None) is not function:
        return None
    return f"{module}:{name}"


def import_from_user(name: str) -> Any:
    """A module, `module.name` or `module:name`, as `python -m` would find it.

    An installed command does not search the current folder.
    """
    folder = os.getcwd()
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        return pkgutil.resolve_name(name)
    finally:
        sys.path.remove(folder)
        if folder not in sys.path:  # for workers, but too late to hide a library
            sys.path.append(folder)
