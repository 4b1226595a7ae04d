"""`nfq train`, a Hydra app: its flags, config folders, sweeps and launchers."""

import argparse
import contextlib
import functools
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import hydra
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from nfq.base.errors import InputError, NfqError
from nfq.base.imports import require
from nfq.cli import describe_failure
from nfq.cli.outcome import command, print_outcome
from nfq.config import compose, quoting
from nfq.run import folder

# A launcher -> its plugin, and the extra that installs it.
LAUNCHERS = {
    "joblib": ("hydra_joblib_launcher", "joblib"),
    "submitit_local": ("hydra_submitit_launcher", "slurm"),
    "submitit_slurm": ("hydra_submitit_launcher", "slurm"),
}


def main(argv: list[str]) -> None:
    args, flags, words = _parse(argv)
    texts = {key: x.partition("=")[2] for key, x in zip(compose.keys_of(words), words, strict=True)}
    if launcher := LAUNCHERS.get(texts.get("hydra/launcher", "")):
        require(f"hydra_plugins.{launcher[0]}", extra=launcher[1])
    is_sweep = args.multirun or texts.get("hydra.mode") == "MULTIRUN"
    swept = [key for key, text in texts.items() if is_sweep and quoting.is_sweep(text)]
    overrides = compose.to_overrides(words, is_sweep)

    sweep = None
    if is_sweep and not (args.cfg or args.help or args.info):
        first_job = compose.to_overrides(_first_job(words, swept))
        sweep = _sweep_folder(_preview(args, first_job))
        overrides.append(f"hydra.sweep.dir={quoting.quote(str(sweep))}")
    elif args.cfg or args.config_dir or args.config_path:
        # Hydra would print a config that training refuses, or fail on the user's file unexplained.
        compose.to_config(_preview(args, overrides), texts)
    failures: list[Exception] = []

    def task(composed: DictConfig) -> None:
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            return _run_in_sweep(composed, list(texts), swept)
        try:
            _run_alone(composed, list(texts))
        except Exception as error:  # Hydra would print its list of overrides before the message
            failures.append(error)

    compose.store_defaults()
    app = hydra.main(str(compose.conf_dir()), "config", version_base="1.3")(task)
    # From Python 3.14, argparse refuses a help that is no string, as one of Hydra 1.3's is.
    unchecked_help = _without(argparse.ArgumentParser, "_check_help")
    with _command_line([*flags, "--", *overrides]), unchecked_help, compose.hydra_errors():
        if args.cfg:
            _print_config(app)
        elif flags or _may_set_mode(list(texts)):
            app()
        else:
            # Hydra would compose the whole config just to read hydra.mode: a tenth of a short run.
            with _without(Hydra, "get_mode"):
                app()
    if failures:
        raise failures[0]
    if sweep:
        print(f"Curves:   {command('tensorboard', '--logdir', sweep)}")
        print(f"Compare:  {command('nfq', 'report', sweep, '--out', sweep / 'report.html')}")


def _print_config(app: Callable[[], None]) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        app()
    quoted = functools.partial(json.dumps, ensure_ascii=False)
    print(quoting.decode_keys(printed.getvalue(), quoted), end="")


def _parse(argv: list[str]) -> tuple[argparse.Namespace, list[str], list[str]]:
    """Those of Hydra's flags that matter here, all the flags to hand on, and the other words."""
    parser = argparse.ArgumentParser("nfq train", add_help=False, allow_abbrev=False)
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--cfg", "-c")
    parser.add_argument("--package", "-p")
    parser.add_argument("--info", "-i", nargs="?", const="all")
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--config-dir", "-cd", type=os.path.abspath)
    parser.add_argument("--config-path", "-cp", type=_config_path)
    args, rest = parser.parse_known_args(argv)
    if args.info and "=" in args.info:  # the flag was given with no value
        args.info, rest = "all", [args.info, *rest]
    if args.config_dir and args.config_name == "config" and not args.config_path:
        raise InputError(
            "With --config-dir, the name config is still nfq's own config.yaml. Give yours with "
            f"preset={Path(args.config_dir, 'config.yaml')}, or with --config-path."
        )
    flags = [word for word in rest if word.startswith("-") and word != "--"]
    for name, value in vars(args).items():
        flag = "--" + name.replace("_", "-")
        if value:
            flags.append(flag if value is True else f"{flag}={value}")
    return args, flags, [word for word in rest if not word.startswith("-")]


def _config_path(text: str) -> str:
    """Hydra would take a relative path from this file, and not from the user's folder."""
    return text if "://" in text else os.path.abspath(text)


def _preview(args: argparse.Namespace, overrides: list[str]) -> DictConfig:
    """What the app will compose."""
    if args.config_dir:
        overrides = [*overrides, f"hydra.searchpath=[{quoting.quote(f'file://{args.config_dir}')}]"]
    return compose.compose(overrides, args.config_name or "config", args.config_path)


def _first_job(words: list[str], swept: list[str]) -> list[str]:
    """The words of a sweep, with each list cut to its first choice and each function left out."""
    kept = []
    for word, key in zip(words, compose.keys_of(words), strict=True):
        name, _, text = word.partition("=")
        if key not in swept:
            kept.append(word)
        elif not quoting.is_sweep_call(text):
            kept.append(f"{name}={quoting.split_at_commas(text)[0]}")
    return kept


def _sweep_folder(composed: DictConfig) -> Path:
    with compose.hydra_errors():
        asked = composed.hydra.sweep.dir
        if asked == ".":
            asked = composed.get("run_dir")
    if asked is None:
        return folder.new_folder("sweep")
    sweep = Path(str(asked)).expanduser()
    if sweep.is_file() or any(sweep.glob("*.yaml")) or any(sweep.glob(f"*/{folder.CONFIG}")):
        raise InputError(f"{sweep} holds earlier work. Choose another run_dir.")
    return sweep


@contextlib.contextmanager
def _command_line(arguments: list[str]) -> Iterator[None]:
    """Hydra reads sys.argv, and prints a traceback of its own unless told to raise."""
    argv, sys.argv = sys.argv, ["nfq train", *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        sys.argv = argv


@contextlib.contextmanager
def _without(owner: type, method: str) -> Iterator[None]:
    """Meanwhile that method does nothing, if there is one. unittest.mock is slow to import."""
    with contextlib.ExitStack() as undo:
        if original := getattr(owner, method, None):
            undo.callback(setattr, owner, method, original)
            setattr(owner, method, lambda *_, **__: None)
        yield


def _may_set_mode(keys: list[str]) -> bool:
    """Whether a word or a file might set hydra.mode."""
    has_such_word = any(key in compose.GROUPS or key.startswith(("hydra", "~")) for key in keys)
    return has_such_word or b"MULTIRUN" in (compose.conf_dir() / "config.yaml").read_bytes()


def _run_alone(composed: DictConfig, given: list[str]) -> None:
    from nfq.run.start import train

    config = compose.to_config(composed, given)
    hydras_folder = HydraConfig.get().run.dir
    if config.run_dir is None and hydras_folder != ".":
        config.run_dir = hydras_folder
    folder.take_code_of_start(config)
    print_outcome(train(config, verbose=True))


def _run_in_sweep(composed: DictConfig, given: list[str], swept: list[str]) -> None:
    """Runs wherever the launcher puts it."""
    from nfq.run.start import resume, train

    context = HydraConfig.get()
    run = Path(context.sweep.dir) / _job_name(context.job.num, context.overrides.task, swept)
    try:
        config = compose.to_config(composed, given)
        config.run_dir = str(run)
        folder.take_code_of_start(config)
        if context.runtime.choices["hydra/launcher"] in ("joblib", "submitit_local"):
            # The jobs already fill the cores.
            config.threads = config.threads or 1
            if config.collect.workers == "auto":
                config.collect.workers = 0
        # The sweep's folder was new, so a job that finds its config has been requeued.
        is_requeued = (run / folder.CONFIG).exists()
        print_outcome(resume(run, verbose=True) if is_requeued else train(config, verbose=True))
    except NfqError as error:
        print(f"Job {run.name} failed. {describe_failure(error)}", file=sys.stderr, flush=True)
        where = f"The other jobs are in {run.parent}."
        raise NfqError(f"Job {run.name} failed: {error}\n{where}") from None


def _job_name(number: int, overrides: list[str], swept: list[str]) -> str:
    values = dict(quoting.decode_keys(x).lstrip("+").partition("=")[::2] for x in overrides)
    label = ",".join(f"{key}={quoting.unquote(values[key])}" for key in swept)
    return re.sub(r"[^\w.,=-]+", "_", f"{number}_{label}").strip("_")[:120]
