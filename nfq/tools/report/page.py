"""The page and the plain table. Every name from a user is escaped here."""

import base64
from html import escape

from nfq.base.errors import InputError
from nfq.policy.plant.policy import PlantPolicy
from nfq.run.folder import load_for_command, read_config, unsaved_settings
from nfq.run.scoring import in_words
from nfq.spaces.images import ImageSpaces
from nfq.tools.report import plots
from nfq.tools.report.runs import Run, differences, overview

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
img { width: 100% } div { overflow-x: auto } p { color: #555 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3em .8em; text-align: left; border-bottom: 1px solid #ddd }
"""


def text_table(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _table(rows: list[dict[str, str]]) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in rows[0])
    body = ("".join(f"<td>{escape(cell)}</td>" for cell in row.values()) for row in rows)
    return (
        f"<div><table><tr>{head}</tr>{''.join(f'<tr>{line}</tr>' for line in body)}</table></div>"
    )


def _picture(svg: bytes, description: str) -> str:
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">'


def _plant_parts(run: Run, policy: PlantPolicy) -> list[str]:
    """The model is fitted again, to the run's log."""
    from nfq.sources.plant.score import Judge, score, study_for  # they import Numba
    from nfq.tools.report import plant_plots

    config = read_config(run.path)
    if not config.data.path or "data.reward_fn" in unsaved_settings(run.path):
        return ["<p>Its log or its reward came from Python, so its model cannot be drawn.</p>"]
    try:
        judge = Judge(study_for(config, policy, config.data.path))
    except InputError as error:
        return [f"<p>Its model cannot be drawn. {escape(str(error))}</p>"]
    scored = score(judge, policy)
    return [
        f"<pre>{escape(in_words(scored))}</pre>",
        *(f"<p>{escape(warning)}</p>" for warning in scored["warnings"]),
        f"<h4>Step responses</h4><p>{escape(judge.study.description)}. The faint lines are other "
        "plants that the log allows. Check them against what you know of yours.</p>",
        _picture(plant_plots.step_responses(judge), "The model's step responses"),
        "<h4>The model against the log</h4><p>Each run is given its start, the actuators and the "
        "measured loads. It parts from the log by the loads that were not measured.</p>",
        _picture(plant_plots.free_runs(judge.study), "The model against the log"),
        "<h4>Both controllers</h4><p>With the same setpoints, disturbances and noise.</p>",
        _picture(plant_plots.both_controllers(judge, policy), "The policy against the log"),
    ]


def html_page(runs: list[Run], notes: list[str], dims: list[str] | None) -> str:
    different = differences(runs)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>nfq report</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        "<h1>nfq report</h1>",
        _table(overview(runs)),
        *(f"<p>{escape(note)}</p>" for note in notes),
        "<h2>Settings that differ</h2>",
        _table(different) if different else "<p>None.</p>",
        "<h2>Learning curves</h2><p>The interquartile mean (IQM) across seeds, with a 95% bootstrap"
        " interval. A seed that has stopped keeps its last score.</p>",
        _picture(plots.learning_curves(runs), "Return over steps and over seconds"),
        "<h2>Steps to solve</h2>",
        _picture(plots.share_solved(runs), "Share of seeds solved over steps"),
        "<h2>Where the time went</h2>",
        _picture(plots.time_spent(runs), "Seconds spent in each phase"),
        "<h2>Policy and value</h2><p>Each run's best policy. The other amounts are at their means"
        " in the data, and the other labels at their first.</p>",
    ]
    for run in runs:
        parts.append(f"<h3>{escape(run.name)}</h3>")
        try:
            policy = load_for_command(run.path)
        except InputError as error:
            if not (run.settings["net.module"] or "net.module" in unsaved_settings(run.path)):
                raise
            parts.append(f"<p>Its policy cannot be drawn. {escape(str(error))}</p>")
            continue
        if isinstance(policy, PlantPolicy):
            parts += _plant_parts(run, policy)
        elif isinstance(policy.spaces, ImageSpaces):
            parts.append("<p>Its policy takes images. nfq record shows it at work.</p>")
        else:
            parts.append(_picture(plots.policy_map(policy, dims), f"Policy of {run.name}"))
    return "\n".join([*parts, "</html>\n"])
