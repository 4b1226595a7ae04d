"""The content of summary.json."""

import math
from typing import Any

from nfq.base import archive
from nfq.training.loop import Loop


def summarise(loop: Loop, scores: dict[int, dict[str, Any]]) -> dict[str, Any]:
    choice = loop.fitter.choice
    plant = loop.problem.plant
    seeds = [_seed(loop, position) for position in range(loop.settings.num_seeds)]
    for entry in seeds:
        score = scores.get(entry["seed"], {})
        entry |= {name: score.get(name) for name in ("verdict", "gain", "gain_interval")}
    return {
        "format": archive.FORMAT,
        "engine": choice.name,
        "threads": choice.threads,
        "iterations": int(loop.progress.iterations.max()),
        "threshold": _finite(loop.settings.stop.threshold),
        "seconds": {"total": 0.0, "collect": 0.0, "fit": 0.0, "eval": 0.0, **loop.watch.seconds},
        "model_doubts": plant.doubts if plant else [],
        "seeds": seeds,
    }


def _seed(loop: Loop, position: int) -> dict[str, Any]:
    progress, closing = loop.progress, loop.closing
    entry: dict[str, Any] = {
        "seed": loop.settings.seed + position,
        "steps": int(progress.steps[position]),
        "eval_steps": int(progress.eval_steps[position]),
        "solved_at": int(progress.solved_at[position]) if progress.solved[position] else None,
        "best_return": None,
        "last_return": None,
        "diverged": bool(progress.diverged[position]),
    }
    if closing:
        entry["best_return"] = _finite(closing.best_return[position])
        entry["last_return"] = _finite(closing.last_return[position])
        entry["random_return"] = _finite(closing.random_return[position])
    elif loop.assessor:  # the run is not over, and these scores are those of its checks
        entry["best_check"] = _finite(progress.best_score[position])
        entry["last_return"] = _finite(progress.last_score[position])
    else:
        entry["best_estimate"] = _finite(progress.best_score[position])
        entry["last_estimate"] = _finite(progress.last_score[position])
    return entry


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
