"""The `nfq` command. Each subcommand is a module with `main(argv)`, imported when it is run."""

import argparse
import gc
import importlib
import io
import os
import signal
import sys

from nfq.base.errors import InputError, NfqError

COMMANDS = {
    "train": "Train a controller, from an environment or from logs",
    "resume": "Continue a run",
    "eval": "Score a policy in its environment",
    "collect": "Write a log from an environment",
    "data": "Say how a log is understood",
    "score": "Judge a policy by a log, with no environment",
    "report": "Compare runs and seeds in one HTML page",
    "record": "Show a policy at work, as a GIF",
    "export": "Write a policy as ONNX or as a C header",
    "tune": "Search hyperparameters",
    "bench": "Time this machine against the baselines",
}


def describe_failure(error: BaseException) -> str:
    cause = "Interrupted." if isinstance(error, KeyboardInterrupt) else str(error)
    return "\n".join([f"nfq: {cause}", *getattr(error, "__notes__", ())])


def program() -> int:
    """`main`, for a process that does nothing else."""
    # Searching the imported modules for garbage, as they load and at exit, is a sixth of a run.
    gc.set_threshold(1_000_000)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name that is not in its encoding
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = 141  # the reader has left, as `head` does
        if not isinstance(error, BrokenPipeError):  # such as a full disk
            print(describe_failure(error), file=sys.stderr)
            status = 1
    gc.freeze()
    return status


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("nfq", epilog="nfq COMMAND --help says more.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, job in COMMANDS.items():
        commands.add_parser(name, help=job)
    args = parser.parse_args(argv[:1])
    try:
        if args.command:
            importlib.import_module(f"{__name__}.{args.command}").main(argv[1:])
        elif args.version:
            from importlib.metadata import version

            print(version("nfq-rl"))
        else:
            parser.print_help()
    except KeyboardInterrupt as error:
        print(describe_failure(error), file=sys.stderr)
        return 128 + getattr(error, "number", signal.SIGINT)
    except NfqError as error:
        print(describe_failure(error), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError as error:
        print(f"nfq: Out of memory. Ask for less. {error}", file=sys.stderr)
        return 1
    return 0
