"""nfq data: say how a log is understood."""

import argparse
import json
from typing import Any

from nfq.cli.arguments import only_json, split_files
from nfq.config import Config
from nfq.config.compose import load_config
from nfq.data import describe, read_log
from nfq.data.periods import as_period
from nfq.sources.plant.excitation import ENOUGH_MOVES, ENOUGH_SHARE, find_excitation
from nfq.sources.plant.recording import TooFewRows, read_recording
from nfq.sources.plant.words import response_lines

AMOUNTS = {True: "enough", False: "too little"}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="nfq data",
        usage="nfq data FILE... [KEY=VALUE ...] [--json]",
        description="Say how a log is understood: rows kept and dropped, actions, column ranges.",
        epilog="example: nfq data monday.csv tuesday.csv data.action=valve 'data.obs=[level,flow]'",
    )
    parser.add_argument(
        "words",
        nargs="+",
        metavar="FILE",
        help="CSV, TSV, Excel, Parquet, NPZ, HDF5, a Minari folder or minari:ID; or a setting",
    )
    parser.add_argument("--json", action="store_true", help="print only JSON")
    args = parser.parse_intermixed_args(argv)
    files, settings = split_files(args.words)
    config = load_config(*settings)
    source = files or config.data.path
    if not source:
        parser.error("name a log file")
    with only_json(args.json):
        summary = _describe(source, config)
    print(json.dumps(summary, indent=2) if args.json else _text(summary))


def _describe(source: object, config: Config) -> dict[str, Any]:
    if not config.plant.track:
        return describe(read_log(source, config.data, config.actions))
    from nfq.sources.plant.score import describe_responses  # they import Numba
    from nfq.sources.plant.study import Study

    recording = read_recording(source, config)
    summary = describe(recording.log)
    summary["responses"] = {}
    try:
        study = Study(recording)
    except TooFewRows as error:
        excitation, summary["notes"] = find_excitation(recording), [*summary["notes"], str(error)]
    else:
        excitation, summary["notes"] = study.excitation, study.notes
        summary["responses"] = {} if study.doubts else describe_responses(study)
    summary["excitation"] = {
        x.actuator: {"share": x.share, "moves": x.moves, "enough": x.is_enough} for x in excitation
    }
    return summary


def _text(summary: dict[str, Any]) -> str:
    kept = summary["transitions"]
    counts = [
        (f"{kept:,}", "kept as transitions"),
        *((f"{n:,}", f"dropped: {why}") for why, n in summary["dropped_rows"].items()),
        *((f"{n:,}", f"other lines skipped: {why}") for why, n in summary["skipped_lines"].items()),
        *((f"{n:,}", f"empty cells held: {name}") for name, n in summary["filled_cells"].items()),
    ]
    if summary["repeated_rows"]:
        counts.append((f"{summary['repeated_rows']:,}", "rows repeated to fill data.period"))
    clock = []
    if summary["period"]:
        period = as_period(summary["period"])
        clock = [f"Clock: a row every {period}, with {summary['gaps']:,} gaps"]
    excitation = [
        (
            name,
            f"{AMOUNTS[x['enough']]}: {x['share']:.1%} of their variance ({ENOUGH_SHARE:.1%} is "
            f"needed), in about {x['moves']:,.0f} moves ({ENOUGH_MOVES} are needed)",
        )
        for name, x in summary.get("excitation", {}).items()
    ]
    responses = []
    if summary.get("responses"):
        responses = ["", *response_lines(summary["responses"], summary["period"])]
    columns = [
        (name, ", ".join(summary["categories"][name]) + " (categorical)")
        if name in summary["categories"]
        else (name, _span(*summary["obs_ranges"][name]))
        for name in summary["obs_columns"]
    ]
    actions = [(a, f"{n:>9,} {n / kept:7.1%}") for a, n in summary["action_counts"].items()]
    actions += [(name, _span(*span)) for name, span in summary["action_ranges"].items()]
    return "\n".join(
        [
            *summary["sources"],
            *_section(f"Rows: {summary['rows']:,}", counts),
            f"\nEpisodes: {summary['episodes']:,} ({summary['terminals']:,} terminated, "
            f"{summary['truncations']:,} truncated)",
            *clock,
            *_section("Observations", columns),
            f"Ignored columns: {', '.join(summary['ignored_columns']) or 'none'}",
            *_section("Actions", actions),
            *_section("Moves that the measurements do not explain", excitation),
            *responses,
            f"\nReward: {_span(*summary['reward_range'])}, sum {summary['reward_sum']:,}",
            *(f"Note: {note}" for note in summary["notes"]),
        ]
    )


def _span(low: float, high: float) -> str:
    return f"always {low:g}" if low == high else f"{low:g} to {high:g}"


def _section(title: str, rows: list[tuple[str, str]]) -> list[str]:
    if not rows:
        return []
    width = max(len(left) for left, _ in rows)
    return [f"\n{title}", *(f"  {left:<{width}}  {right}" for left, right in rows)]
