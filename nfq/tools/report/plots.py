"""The report's figures, as SVG."""

import io
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from nfq.base.errors import InputError
from nfq.base.imports import require
from nfq.policy.policy import Policy
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.factored import Factored
from nfq.tools.report.runs import Run, with_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

GRID = 80
MAX_LEGEND_ACTIONS = 10


def new_figure(height: float) -> "Figure":
    matplotlib = require("matplotlib", "report")
    # A name with a dollar sign is not a formula, and the browser has more glyphs than we do.
    matplotlib.rcParams.update({"text.parse_math": False, "svg.fonttype": "none"})
    return require("matplotlib.figure", "report").Figure((11, height), layout="constrained")


def to_svg(figure: "Figure") -> bytes:
    out = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(out, format="svg", metadata={"Date": None})
    return out.getvalue()


def label(text: object) -> str:
    """XML cannot hold control characters."""
    text = "".join(c if c.isprintable() else "?" for c in str(text))
    return text if len(text) <= 60 else f"{text[:28]}...{text[-29:]}"


def _color(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", ":", "-.")[number // 10 % 4]}


def _legend(figure: "Figure", lines: list["Line2D"], runs: list[Run]) -> None:
    figure.legend(lines, [label(run.name) for run in runs], loc="outside lower center", ncols=2)


def learning_curves(runs: list[Run]) -> bytes:
    figure = new_figure(4 + 0.11 * len(runs))
    units = {"steps" if run.settings["collect.steps"] else "gradient steps" for run in runs}
    axes = {"step": " or ".join(sorted(units)), "seconds": "seconds, for all of a run's seeds"}
    for plot, (axis, title) in zip(figure.subplots(1, 2, sharey=True), axes.items(), strict=True):
        lines = []
        for number, run in enumerate(runs):
            x, scores = run.curve(axis)
            middle, low, high = with_interval(scores) if len(x) else (x, x, x)
            lines += plot.plot(x, middle, marker="." if len(x) < 20 else "", **_color(number))
            plot.fill_between(x, low, high, color=_color(number)["color"], alpha=0.2, linewidth=0)
        plot.set(xlabel=title)
        plot.grid(alpha=0.3)
    names = {"estimated discounted return" if run.is_estimated else "return" for run in runs}
    figure.axes[0].set(ylabel=" or ".join(sorted(names)))
    _legend(figure, lines, runs)
    return to_svg(figure)


def share_solved(runs: list[Run]) -> bytes:
    figure, lines = new_figure(3 + 0.11 * len(runs)), []
    plot = figure.subplots()
    for number, run in enumerate(runs):
        seeds = run.summary["seeds"]
        steps = sorted(seed["solved_at"] for seed in seeds if seed["solved_at"] is not None)
        x = [0, *steps, max(seed["steps"] for seed in seeds)]
        share = np.arange(len(steps) + 1) / len(seeds)
        lines += plot.step(x, [*share, share[-1]], where="post", **_color(number))
    plot.set(xlabel="steps", ylabel="share of seeds solved", ylim=(-0.03, 1.03))
    plot.grid(alpha=0.3)
    _legend(figure, lines, runs)
    return to_svg(figure)


def time_spent(runs: list[Run]) -> bytes:
    figure = new_figure(1.2 + 0.35 * len(runs))
    plot, left = figure.subplots(), np.zeros(len(runs))
    for phase, color in ("collect", "#9ecae1"), ("fit", "#3182bd"), ("eval", "#969696"):
        seconds = [run.summary["seconds"][phase] for run in runs]
        plot.barh(range(len(runs)), seconds, left=left, label=phase, color=color)
        left += seconds
    plot.set_yticks(range(len(runs)), [label(run.name) for run in runs])
    plot.invert_yaxis()
    plot.set(xlabel="seconds")
    figure.legend(loc="outside right upper")
    return to_svg(figure)


def _column(policy: Policy, text: str) -> int:
    columns = policy.spaces.columns
    if text in columns:
        return columns.index(text)
    if not (text.isdigit() and int(text) < len(columns)):
        raise InputError(
            f"--dims takes a number below {len(columns)} or one of {columns!r:.200}, not {text!r}."
        )
    return int(text)


def policy_map(policy: Policy, dims: list[str] | None) -> bytes:
    """The chosen action and the value over two columns, with the others at their usual values."""
    spaces = policy.spaces
    last_two = list(range(len(spaces.columns)))[-2:]
    chosen = [_column(policy, text) for text in dims] if dims else last_two
    usual = np.zeros(len(spaces.columns), np.float32)
    axes = []
    first = 0  # the column's first feature
    for at, name in enumerate(spaces.columns):
        if labels := spaces.categories.get(name):
            axes.append(np.arange(len(labels), dtype=float))
        else:
            usual[at] = policy.params.obs_mean[0, first]
            gain = policy.params.obs_gain[0, first]
            axes.append(usual[at] + np.linspace(-2.5, 2.5, GRID) / (gain or 1))
        first += len(labels) if labels else 1
    x, y = np.meshgrid(axes[chosen[0]], axes[chosen[1]] if len(chosen) > 1 else [0, 1])
    raw = np.tile(usual, (x.size, 1))
    for column, values in zip(chosen, (x, y), strict=False):
        raw[:, column] = values.ravel()
    states = spaces.first_state(raw)
    action = policy.choose(states)
    value = policy.value_of(states, action)

    figure, head = new_figure(3.8), spaces.head
    left, right = figure.subplots(1, 2)
    colors = require("matplotlib", "report").colormaps["coolwarm"]
    if isinstance(head, Continuous):
        name, action = label(head.names[0]), head.to_units(action)[:, 0]
        scale = {"cmap": colors, "vmin": head.low[0], "vmax": head.high[0]}
    elif isinstance(head, Factored):
        name, action = label(head.form.names[0]), head.to_units(action)[:, 0]
        scale = {"cmap": colors}
    else:
        name, count = "action", max(head.width, 2)
        scale = {"cmap": colors.resampled(count), "vmin": -0.5, "vmax": count - 0.5}
    bar = figure.colorbar(left.pcolormesh(x, y, action.reshape(x.shape), rasterized=True, **scale))
    if isinstance(head, Enumerated) and head.width <= MAX_LEGEND_ACTIONS:
        bar.set_ticks(range(head.width), labels=list(map(label, head.labels())))
    figure.colorbar(right.pcolormesh(x, y, value.reshape(x.shape), rasterized=True))
    for plot, title in (left, name), (right, "value"):
        plot.set(
            title=title, yticks=plot.get_yticks() if len(chosen) > 1 else [], ylim=plot.get_ylim()
        )
        for axis, name in zip(
            (plot.xaxis, plot.yaxis), (spaces.columns[at] for at in chosen), strict=False
        ):
            axis.set_label_text(label(name))
            if 0 < len(labels := spaces.categories.get(name, [])) <= 20:
                axis.set_ticks(range(len(labels)), list(map(label, labels)))
    return to_svg(figure)
