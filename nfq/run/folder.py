"""Where things lie in a run folder, and how to read them. docs/runs.md has the format."""

import contextlib
import json
import math
import statistics
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nfq.base import archive, files
from nfq.base.errors import InputError
from nfq.base.files import AnyPath
from nfq.config import Config, saved
from nfq.networks.module_source import ModuleFn, Trust
from nfq.policy.file import read_policy
from nfq.policy.policy import Policy
from nfq.training.progress import check_which
from nfq.training.records import Record, SeedSummary, Summary

CONFIG, METRICS, SUMMARY = "config.yaml", "metrics.jsonl", "summary.json"
CHECKPOINT, TRACE, LOCK = "checkpoint.npz", "trace.json", ".lock"
FRAMES = "frames"
RUNS = Path("runs")


def seed_dir(run: Path, seed: int) -> Path:
    return run / f"seed_{seed}"


def new_folder(label: str) -> Path:
    """Make a folder that no other process has, even one started in the same second."""
    label = "".join(c if c.isalnum() or c in "-_" else "_" for c in label)[:60]
    name, attempt = f"{time.strftime('%Y%m%d-%H%M%S')}_{label}", 1
    with files.writing(RUNS):
        RUNS.mkdir(parents=True, exist_ok=True)
        while True:
            folder = RUNS / (name if attempt == 1 else f"{name}_{attempt}")
            try:
                folder.mkdir()
            except FileExistsError:
                attempt += 1
            else:
                return folder


def find(run: AnyPath) -> Path:
    folder = Path(run).expanduser()
    if not (folder / CONFIG).is_file():
        inside = sorted(folder.glob(f"*/{CONFIG}"))
        hint = f" It holds runs, such as {inside[-1].parent}." if inside else ""
        raise InputError(f"{folder} is not a run folder: there is no {folder / CONFIG}.{hint}")
    return folder


def read_config(run: AnyPath) -> Config:
    return saved.read_config(find(run) / CONFIG).config


def unsaved_settings(run: AnyPath) -> list[str]:
    """What the run was given as Python objects, which its config cannot hold."""
    return saved.read_config(find(run) / CONFIG).unsaved


def read_summary(run: AnyPath) -> Summary:
    path = find(run) / SUMMARY
    try:
        summary: Summary = json.loads(path.read_bytes())
        version = int(summary["format"])
    except FileNotFoundError:
        raise InputError(f"{run} has saved nothing yet. Continue it with nfq resume.") from None
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is truncated, damaged, or not an nfq summary.") from None
    archive.check_format(path, version)
    return summary


def median_steps_to_solve(seeds: list[SeedSummary]) -> float:
    """Over all the seeds of a summary. It is infinite unless most of them have solved."""
    return statistics.median(math.inf if x["solved_at"] is None else x["solved_at"] for x in seeds)


def read_metrics(run: AnyPath) -> list[Record]:
    """Every record. A last line that a killed or running process has half written is left out."""
    path = Path(run) / METRICS
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in lines]
    except ValueError:
        raise InputError(f"{path} is damaged: not every line is JSON.") from None


def best_seed(summary: Summary, which: str = "best") -> int:
    def merit(entry: Mapping[str, Any]) -> tuple[bool, float]:
        scores = (entry.get(f"{which}_{kind}") for kind in ("return", "estimate", "check"))
        score = next((score for score in scores if score is not None), -math.inf)
        return which == "best" and entry.get("verdict") == "better", score

    return int(max(summary["seeds"], key=merit)["seed"])


def load_policy(
    run_dir: AnyPath,
    seed: int | None = None,
    which: str = "best",
    *,
    trust_code: bool = False,
    module: str | ModuleFn | None = None,
) -> Policy:
    """The "best" or "last" policy of a seed, by its value; by default of the seed that did best.

    `run_dir` may also be one policy's file. A policy with a `net.module` needs that function as
    `module`, or `trust_code` to import the one that it names.
    """
    return read_policy(policy_path(run_dir, seed, which), Trust(trust_code, module))


def policy_path(run_dir: AnyPath, seed: int | None = None, which: str = "best") -> Path:
    check_which(which)
    if Path(run_dir).expanduser().is_file():
        return Path(run_dir).expanduser()
    summary = read_summary(run_dir)
    seeds = [entry["seed"] for entry in summary["seeds"]]
    if seed is None:
        seed = best_seed(summary, which)
    if seed not in seeds:
        raise InputError(f"{run_dir} has the seeds {min(seeds)} to {max(seeds)}, not {seed}.")
    return seed_dir(find(run_dir), seed) / f"{which}.npz"


def load_for_command(run: AnyPath, seed: int | None = None, which: str = "best") -> Policy:
    """A run's folder is trusted, since its env.id is imported too. A policy's file is not."""
    return load_policy(run, seed, which, trust_code=Path(run).expanduser().is_dir())


def take_code_of_start(config: Config) -> None:
    """For a command, which trusts the folder of init_from as it does any run's."""
    if config.init_from and (Path(config.init_from).expanduser() / CONFIG).is_file():
        start = read_config(config.init_from)
        config.net.module = config.net.module or start.net.module
        config.fit.method = config.fit.method or start.fit.method


@contextlib.contextmanager
def locked(run: Path) -> Iterator[None]:
    import filelock

    lock = filelock.FileLock(run / LOCK)
    with files.writing(run):
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"Another process is training in {run}.") from None
    try:
        yield
    finally:
        lock.release()
