"""The content of summary.json."""

import math
from typing import Any

from nfq.base import archive
from nfq.training.loop import Loop


def summarise(loop: Loop) -> dict[str, Any]:
    choice = loop.fitter.choice
    return {
        "format": archive.FORMAT,
        "engine": choice.name,
        "threads": choice.threads,
        "iterations": int(loop.progress.iterations.max()),
        "threshold": _finite(loop.settings.stop.threshold),
        "seconds": {"total": 0.0, "collect": 0.0, "fit": 0.0, "eval": 0.0, **loop.watch.seconds},
        "seeds": [_seed(loop, position) for position in range(loop.settings.num_seeds)],
    }


def _seed(loop: Loop, position: int) -> dict[str, Any]:
    progress = loop.progress
    kind = "return" if loop.assessor else "estimate"
    return {
        "seed": loop.settings.seed + position,
        "steps": int(progress.steps[position]),
        "solved_at": int(progress.solved_at[position]) if progress.solved[position] else None,
        "best_return": None,
        "last_return": None,
        f"best_{kind}": _finite(progress.best_score[position]),
        f"last_{kind}": _finite(progress.last_score[position]),
        "diverged": bool(progress.diverged[position]),
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
