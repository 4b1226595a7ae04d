"""`nfq train` through Hydra: its flags, config folders, sweeps and launchers."""

import functools
import os
import re
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from nfq.cli import describe_failure
from nfq.config import Config, replace, words
from nfq.errors import InputError, NfqError, require

FLAGS_WITH_VALUES = (
    *("--cfg", "-c", "--package", "-p", "--info", "-i"),
    *("--config-dir", "-cd", "--config-name", "-cn", "--config-path", "-cp"),
)
SWEEP_CALL = re.compile(r"(choice|glob|range|interval|sort|shuffle|tag)\(.*\)")
LAUNCHERS = {"joblib": "joblib", "submitit_local": "slurm", "submitit_slurm": "slurm"}


def main(argv: list[str]) -> None:
    flags, given = _split(argv)
    sweeping = bool({"-m", "--multirun"} & set(flags)) or "hydra.mode=MULTIRUN" in given
    ConfigStore.instance().store("defaults", Config().to_dict())
    values = dict(word.lstrip("+").partition("=")[::2] for word in given)
    if (launcher := values.get("hydra/launcher")) in LAUNCHERS:
        require(f"hydra_plugins.hydra_{launcher.partition('_')[0]}_launcher", LAUNCHERS[launcher])
    overrides = [_override(word, sweeping) for word in given]
    swept = [key for key, text in values.items() if sweeping and _is_sweep(text)]
    sweep = None
    if sweeping and not {"--cfg", "-c", "--help", "-h", "--info", "-i"} & set(flags):
        sweep = _sweep_folder(values.get("hydra.sweep.dir") or values.get("run_dir"))
        overrides.append(f"hydra.sweep.dir={_quoted(str(sweep))}")

    @functools.wraps(job)
    def task(config: DictConfig) -> None:
        job(config, swept)

    app = hydra.main(str(words.conf_dir()), "config", version_base="1.3")(task)
    # Hydra reads sys.argv, and prints a traceback of its own unless told to raise.
    with (
        mock.patch.object(sys, "argv", ["nfq train", *flags, "--", *overrides]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
    ):
        try:
            app()
        except (
            HydraException,
            OmegaConfBaseException,
            yaml.YAMLError,
            OSError,
            ValueError,
        ) as error:
            if isinstance(error, NfqError | BrokenPipeError):
                raise
            raise InputError(str(error).split("\nConfig search path")[0].strip()) from None
    if sweep:
        from nfq.cli.outcome import command

        print(f"Curves:   {command('tensorboard', '--logdir', sweep)}")
        print(f"Compare:  {command('nfq', 'report', sweep, '--out', sweep / 'report.html')}")


def _split(argv: list[str]) -> tuple[list[str], list[str]]:
    flags: list[str] = []
    given: list[str] = []
    for before, word in zip(["", *argv], argv, strict=False):
        is_value = before in FLAGS_WITH_VALUES and (
            before not in ("--info", "-i") or "=" not in word
        )
        (flags if word.startswith("-") or is_value else given).append(word)
    return flags, given


def _is_sweep(text: str) -> bool:
    bare = re.sub(r"""\[.*?]|\{.*?}|".*?"|'.*?'""", "", text)
    return "," in bare or bool(SWEEP_CALL.fullmatch(text))


def _quoted(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_quoted, value))}]"
    if value is None:
        return "null"
    return "'" + re.sub(r"(\\*)('|$)", lambda m: 2 * m[1] + (m[2] and "\\'"), value) + "'"


def _override(word: str, sweeping: bool) -> str:
    """Check the key, and spell the value so that Hydra's grammar takes any path or name."""
    if word.lstrip("+").startswith(("hydra", "~")):
        return word
    key, text = words.split_word(word)
    is_call = sweeping and SWEEP_CALL.fullmatch(text)  # Hydra takes these apart itself
    choices = text.split(",") if sweeping and not is_call and _is_sweep(text) else [text]
    if key in words.GROUPS:
        return f"{key}={','.join(_stored(key, choice) for choice in choices)}"
    if (
        words.is_text(key)
        and not is_call
        and "${" not in text
        and not (len(choices) > 1 and re.search(r"""['"[]""", text))
    ):
        text = ",".join(_quoted(words.parse_value(key, choice)) for choice in choices)
    return f"++{key}={text}"  # whether or not the user's own config file has the key


def _stored(group: str, choice: str) -> str:
    """A group's choice by name. The user's own file is given one."""
    if not words.is_yaml_path(choice):
        return choice
    name = re.sub(r"\W", "_", choice, flags=re.ASCII)
    values, package = (
        words.read_yaml(Path(choice).expanduser()),
        "_global_" if group == "preset" else group,
    )
    ConfigStore.instance().store(name, values, group=group, package=package)
    return name


def _sweep_folder(text: str | None) -> Path:
    from nfq.run import folder

    if text is None:
        return folder.new_folder("sweep")
    sweep = Path(words.parse_value("run_dir", text)).expanduser()
    if sweep.is_file() or any(sweep.glob("*.yaml")) or any(sweep.glob(f"*/{folder.CONFIG}")):
        raise InputError(f"{sweep} holds earlier work. Choose another run_dir.")
    return sweep


def job(composed: DictConfig, swept: list[str]) -> None:
    """Runs wherever the launcher puts it."""
    from nfq.cli import outcome, train
    from nfq.run import folder, start

    context = HydraConfig.get()
    if context.mode != RunMode.MULTIRUN:
        config = _converted(composed)
        config.run_dir = config.run_dir or (None if context.run.dir == "." else context.run.dir)
        return train.run(config)

    pairs = (word.lstrip("+").partition("=") for word in context.overrides.task)
    label = ",".join(f"{key}={text.strip(chr(39))}" for key, _, text in pairs if key in swept)
    name = re.sub(r"[^\w.,=-]+", "_", f"{context.job.num}_{label}").strip("_")[:120]
    run = Path(context.sweep.dir) / name
    try:
        config = replace(_converted(composed), {"run_dir": run})
        if context.runtime.choices["hydra/launcher"] in ("joblib", "submitit_local"):
            # The jobs already fill the cores.
            config.threads = config.threads or 1
            config.collect.workers = (
                0 if config.collect.workers == "auto" else config.collect.workers
            )
        if (run / folder.CONFIG).exists():  # the sweep's folder was new, so this job was requeued
            outcome.print_outcome(start.resume(run, verbose=True))
        else:
            train.run(config)
    except NfqError as error:
        print(f"Job {name} failed. {describe_failure(error)}", file=sys.stderr, flush=True)
        raise NfqError(f"Job {name} failed: {error}\nThe other jobs are in {run.parent}.") from None


def _converted(composed: DictConfig) -> Config:
    values: Any = OmegaConf.to_container(composed, resolve=True)
    if "preset" in values:
        raise InputError("A preset in a config folder needs the first line: # @package _global_")
    return replace(Config(), words.flatten(values))
