"""The closing lines of `train` and `resume`."""

import math
import shutil
import statistics
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from nfq.base import shell
from nfq.run import folder
from nfq.training.records import Summary

if TYPE_CHECKING:
    from nfq.run.session import Result


def command(program: str, *arguments: str | Path) -> str:
    """A line that can be pasted, also where the venv is not activated."""
    found = shutil.which(program, path=Path(sys.executable).parent)  # on Windows, with its .exe
    if not found:
        module = "tensorboard.main" if program == "tensorboard" else program
        return shell.join(sys.executable, "-m", module, *arguments)
    if found == shutil.which(program):
        return shell.join(program, *arguments)
    path = Path(found)
    if Path.cwd() in path.parents[1:]:
        path = path.relative_to(Path.cwd())
    return shell.join(str(path), *arguments)


def _verdict(summary: Summary, has_env: bool) -> str:
    seeds = summary["seeds"]
    solved = sum(seed["solved_at"] is not None for seed in seeds)
    steps = folder.median_steps_to_solve(seeds)
    verdict = "Solved"
    if len(seeds) > 1:
        verdict = f"Solved {solved} of {len(seeds)} seeds, the median"
    if steps == math.inf:
        steps = statistics.median(seed["steps"] for seed in seeds)
        verdict = "Finished"
        if solved:
            verdict = f"Solved only {solved} of {len(seeds)} seeds"
        elif summary["threshold"] is not None and has_env:
            verdict = f"Not solved (that needs a return of {summary['threshold']:g})"
    effort = f"{steps:,.0f} steps" if steps else f"{summary['iterations']:,} iterations"
    if steps and not has_env:
        return f"{verdict} after {effort} in the model"
    if eval_steps := statistics.median(seed["eval_steps"] for seed in seeds):
        effort += f" and {eval_steps:,.0f} evaluation steps"
    return f"{verdict} after {effort}"


def print_outcome(result: "Result") -> None:
    summary, run, seeds = result.summary, result.run_dir, result.summary["seeds"]
    config, many = folder.read_config(run), len(seeds) > 1
    has_env = config.env.id or config.eval.env.id
    lines = [
        f"{_verdict(summary, bool(has_env))}, in {summary['seconds']['total']:.1f} s of training."
    ]
    scores = [seed["best_return"] for seed in seeds if seed["best_return"] is not None]
    if scores and has_env:
        lines[0] += f" {'Median best' if many else 'Best'} return: {statistics.median(scores):.5g}."
    if rates := [x for seed in seeds if (x := seed["success_rate"]) is not None]:
        lines[0] += f" Success rate: {statistics.median(rates):.0%}."
    if has_env and any(seed.get("capped") for seed in seeds):
        lines[0] += (
            f" Episodes were cut at {config.eval.max_steps:,} steps, so whole ones may differ: "
            "raise eval.max_steps."
        )
    if diverged := [str(seed["seed"]) for seed in seeds if seed["diverged"]]:
        lines.append(f"Diverged seeds: {', '.join(diverged)}.")
    lines += [f"Run:      {run}", f"Curves:   {command('tensorboard', '--logdir', run)}"]
    if has_env:
        lines.append(f"Evaluate: {command('nfq', 'eval', run)}")
    elif paths := config.data.path:
        paths = paths if isinstance(paths, list) else [paths]
        lines.append(f"Score:    {command('nfq', 'score', run, *map(str, paths))}")
    print("\n".join(lines), flush=True)
    if config.data.path and not has_env:
        _print_score(result)


def _print_score(result: "Result") -> None:
    """That of `nfq score`, on the training log."""
    from nfq.run import scoring

    scored = result._scores[folder.best_seed(result.summary)]
    print(scoring.in_words(scored), flush=True)
    for warning in scored["warnings"]:
        if warning not in scored["notes"]:
            print(f"Warning: {warning}", file=sys.stderr)
