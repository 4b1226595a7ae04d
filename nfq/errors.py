"""The errors that reach users as a short message, with no traceback."""

import importlib
from types import ModuleType


class NfqError(Exception):
    """A failure whose message names the cause and, where there is one, the fix."""


class InputError(NfqError, ValueError):
    """A config, log, environment or saved file that cannot be used."""


class EnvError(NfqError, RuntimeError):
    """An environment or its worker failed while it was being stepped."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which cannot be imported ({error}).\n"
            f'Install it from the nfq folder with: pip install ".[{extra}]"'
        ) from None
