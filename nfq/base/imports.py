"""Importing on use: optional libraries, and the user's own modules."""

import importlib
import os
import pkgutil
import sys
from types import ModuleType
from typing import Any

from nfq.base import shell
from nfq.base.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install its extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which cannot be imported ({error}).\n{install_hint(extra)}"
        ) from None


def install_hint(extra: str) -> str:
    """It names the libraries, since nfq itself may have come from a folder, a wheel or git."""
    from importlib.metadata import requires

    lines = [line.partition(";") for line in requires("nfq-rl") or ()]
    libraries = [name.strip() for name, _, marker in lines if f"'{extra}'" in marker]
    command = shell.join(sys.executable, "-m", "pip", "install", *libraries)
    return f"Install the extra {extra} with: {command}"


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
