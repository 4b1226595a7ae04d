"""Saved runs, and the statistics across their seeds."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nfq.base.errors import InputError
from nfq.config.keys import as_text, flatten
from nfq.run import folder
from nfq.training.records import Summary

RESAMPLES = 1000
CURVE_POINTS = 120


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Over the last axis: the mean without the lowest and the highest quarter."""
    cut = values.shape[-1] // 4
    return np.sort(values)[..., cut : values.shape[-1] - cut].mean(-1)


def with_interval(values: np.ndarray) -> np.ndarray:
    """[points, seeds] -> [3, points]: the interquartile mean and its 95% bootstrap interval."""
    draws = np.random.default_rng(0).integers(values.shape[1], size=(RESAMPLES, values.shape[1]))
    bounds = [np.percentile(interquartile_mean(point[draws]), [2.5, 97.5]) for point in values]
    return np.vstack([interquartile_mean(values), np.transpose(bounds)])


@dataclass
class Run:
    name: str
    path: Path
    settings: dict[str, Any]
    summary: Summary
    records: Sequence[Mapping[str, Any]]

    @property
    def is_estimated(self) -> bool:
        return "best_estimate" in self.summary["seeds"][0]

    def curve(self, axis: str) -> tuple[np.ndarray, np.ndarray]:
        """Positions, and [positions, seeds] scores. A seed that has stopped keeps its last one."""
        tag = "eval/estimated_return" if self.is_estimated else "eval/mean_reward"
        series: dict[int, list[tuple[float, float]]] = {}
        for record in self.records:
            if tag in record:
                series.setdefault(record["seed"], []).append((record[axis], record[tag]))
        if not series:
            return np.zeros(0), np.zeros((0, 1))
        seeds = [np.array(points).T for points in series.values()]
        grid = np.unique(np.concatenate([x for x, _ in seeds]))
        grid = grid[grid >= max(x[0] for x, _ in seeds)]
        grid = grid[np.unique(np.linspace(0, len(grid) - 1, CURVE_POINTS).astype(int))]
        return grid, np.stack([y[np.searchsorted(x, grid, "right") - 1] for x, y in seeds], 1)

    @property
    def verdicts(self) -> str:
        """Its seeds' verdicts by a log, each with its count where there are several seeds."""
        seeds = self.summary["seeds"]
        counts = Counter(verdict for seed in seeds if (verdict := seed.get("verdict")))
        if len(seeds) == 1:
            return "".join(counts)
        return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())

    def row(self) -> dict[str, str]:
        seeds = self.summary["seeds"]
        solved = sum(seed["solved_at"] is not None for seed in seeds)
        median = folder.median_steps_to_solve(seeds)
        key = "best_estimate" if self.is_estimated else "best_return"
        best = "-"
        can_solve = self.summary["threshold"] is not None and not self.is_estimated
        if scores := [seed.get(key) for seed in seeds if seed.get(key) is not None]:
            best = "{:.4g} ({:.4g} to {:.4g})".format(*with_interval(np.array([scores]))[:, 0])
        return {
            "run": self.name,
            "solved": f"{solved}/{len(seeds)}" if can_solve else "-",
            "median steps to solve": f"{median:,.0f}" if median < np.inf else "-",
            "best return (IQM, 95%)": f"{best} estimated" if self.is_estimated else best,
            "diverged": str(sum(seed["diverged"] for seed in seeds)),
            "seconds": f"{self.summary['seconds']['total']:.1f}",
        }


def overview(runs: list[Run]) -> list[dict[str, str]]:
    if any(run.verdicts for run in runs):
        return [run.row() | {"verdict": run.verdicts or "-"} for run in runs]
    return [run.row() for run in runs]


def find_runs(paths: list[str]) -> tuple[list[Run], list[str]]:
    """Runs, or folders of runs. Also returns a note on each run inside one that cannot be read."""
    found: dict[Path, bool] = {}  # -> whether it was named itself
    for path in (Path(text).expanduser().resolve() for text in paths):
        inside = [config.parent for config in sorted(path.rglob(folder.CONFIG))]
        if path in inside or not inside:
            found[folder.find(path)] = True
        else:
            found |= {run: found.get(run, False) for run in inside}
    runs = []
    root = os.path.commonpath([path.parent for path in found])
    notes: list[str] = []
    for path, is_named in found.items():
        try:
            settings = flatten(folder.read_config(path).to_dict())
            name = str(path.relative_to(root))
            runs.append(
                Run(name, path, settings, folder.read_summary(path), folder.read_metrics(path))
            )
        except InputError as error:
            if is_named or len(notes) + 1 == len(found):
                raise
            notes.append(f"Left out: {error}")
    return runs, notes


def differences(runs: list[Run]) -> list[dict[str, str]]:
    """A row for each run, with the settings in which the runs differ."""
    spelt = [{key: as_text(x) for key, x in run.settings.items()} for run in runs]
    keys = [key for key in dict.fromkeys(k for row in spelt for k in row) if key != "run_dir"]
    keys = [key for key in keys if len({row.get(key) for row in spelt}) > 1]
    if not keys:
        return []
    rows = zip(runs, spelt, strict=True)
    return [{"run": run.name, **{key: row.get(key, "") for key in keys}} for run, row in rows]
