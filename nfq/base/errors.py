"""The errors that reach users as a short message, with no traceback."""

import traceback


class NfqError(Exception):
    """A failure whose message names the cause and, where there is one, the fix."""


class InputError(NfqError, ValueError):
    """A config, log, environment or saved file that cannot be used."""


class EnvError(NfqError, RuntimeError):
    """An environment or its worker failed while it was being stepped."""


def explain(error: BaseException) -> str:
    """The error and the line that raised it, in place of a traceback."""
    if isinstance(error, NfqError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
