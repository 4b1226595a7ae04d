"""The `nfq` command. Each subcommand is a module with `main(argv)`, imported when it is run."""

import difflib
import gc
import importlib
import os
import sys

from nfq.errors import InputError, NfqError

COMMANDS = {
    "train": "Train a controller, from an environment or from logs",
    "resume": "Continue a run",
    "eval": "Score a policy in its environment",
    "collect": "Write a log from an environment",
    "data": "Say how a log is understood",
    "score": "Estimate a policy's value from a log, with no environment",
    "report": "Compare runs and seeds in one HTML page",
    "record": "Show a policy at work, as a GIF",
    "export": "Write a policy as ONNX or as a C header",
    "tune": "Search hyperparameters",
    "bench": "Time this machine against the baselines",
}


def usage() -> str:
    lines = "".join(f"  {name:<9}{job}\n" for name, job in COMMANDS.items())
    return f"usage: nfq COMMAND ...\n\n{lines}\nnfq COMMAND --help says more."


def describe_failure(error: BaseException) -> str:
    cause = "Interrupted." if isinstance(error, KeyboardInterrupt) else str(error)
    return "\n".join([f"nfq: {cause}", *getattr(error, "__notes__", ())])


def program() -> int:
    """`main`, for a process that does nothing else."""
    # Searching the imported modules for garbage, as they load and at exit, is a sixth of a run.
    gc.set_threshold(100_000)
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has left, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = 141
    gc.freeze()
    return status


def main(argv: list[str]) -> int:
    command, *arguments = argv or ["--help"]
    if command in ("-h", "--help"):
        print(usage())
        return 0
    try:
        if command == "--version":
            print(importlib.import_module("importlib.metadata").version("nfq-rl"))
        elif command in COMMANDS:
            importlib.import_module(f"{__name__}.{command}").main(arguments)
        else:
            close = difflib.get_close_matches(command, COMMANDS, 1)
            hint = f"Did you mean {close[0]}?" if close else "See nfq --help."
            raise InputError(f"Unknown command {command!r}. {hint}")
    except (NfqError, KeyboardInterrupt) as error:
        print(describe_failure(error), file=sys.stderr)
        if isinstance(error, KeyboardInterrupt):
            return 128 + getattr(error, "number", 2)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError as error:
        print(f"nfq: Out of memory. Ask for less. {error}", file=sys.stderr)
        return 1
    return 0
