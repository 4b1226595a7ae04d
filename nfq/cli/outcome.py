"""The closing lines of `train` and `resume`."""

import shlex
import shutil
import statistics
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from nfq.run import folder

if TYPE_CHECKING:
    from nfq.run.session import Result


def command(program: str, *arguments: object) -> str:
    """A line that can be pasted, also where the venv is not activated."""
    beside = Path(sys.executable).with_name(program)
    if not beside.exists():
        module = "tensorboard.main" if program == "tensorboard" else program
        start = [sys.executable, "-m", module]
    elif shutil.which(program) == str(beside):
        start = [program]
    else:
        start = [
            str(beside.relative_to(Path.cwd()) if Path.cwd() in beside.parents[1:] else beside)
        ]
    return shlex.join([*start, *map(str, arguments)])


def print_outcome(result: "Result") -> None:
    summary, run, seeds = result.summary, result.run_dir, result.summary["seeds"]
    config, many = folder.read_config(run), len(seeds) > 1
    solved = [seed["solved_at"] for seed in seeds if seed["solved_at"] is not None]
    steps = statistics.median_low(solved or [seed["steps"] for seed in seeds])
    effort = f"{steps:,} steps" if steps else f"{summary['iterations']:,} iterations"
    if solved:
        verdict = f"Solved {len(solved)} of {len(seeds)} seeds, the median" if many else "Solved"
    elif summary["threshold"] is not None and config.env.id:
        verdict = f"Not solved (that needs a return of {summary['threshold']:g})"
    else:
        verdict = "Finished"
    lines = [f"{verdict} after {effort}, in {summary['seconds']['total']:.1f} s of training."]
    for key, name in ("best_return", "return"), ("best_estimate", "estimated discounted return"):
        if scores := [seed[key] for seed in seeds if seed.get(key) is not None]:
            lines[0] += (
                f" {'Median best' if many else 'Best'} {name}: {statistics.median(scores):.4g}."
            )
    if diverged := [str(seed["seed"]) for seed in seeds if seed["diverged"]]:
        lines.append(f"Diverged seeds: {', '.join(diverged)}.")
    lines += [f"Run:      {run}", f"Curves:   {command('tensorboard', '--logdir', run)}"]
    if config.env.id:
        lines.append(f"Evaluate: {command('nfq', 'eval', run)}")
    elif paths := config.data.path:
        paths = paths if isinstance(paths, list) else [paths]
        lines.append(f"Score:    {command('nfq', 'score', run, *paths)}")
    print("\n".join(lines), flush=True)
