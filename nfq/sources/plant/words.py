"""What a plant's score holds, and how that is put into words."""

from typing import Any, TypedDict

from nfq.training.records import Score

AS_GOOD = 0.03  # of the log's cost, by which a PID may fall short and still do as well

Responses = dict[str, dict[str, dict[str, Any]]]  # actuator -> column -> the fields of a `Response`


class Performance(TypedDict):
    """Each is a mean for one step."""

    cost: float
    tracking_error: dict[str, float]
    travel: dict[str, float]
    outside_limits: float


class PidSettings(TypedDict):
    tracks: str
    proportional_gain: float
    integral_time: float
    derivative_time: float


class PidScore(TypedDict):
    settings: dict[str, PidSettings]  # by actuator
    gain: float
    gain_interval: list[float]


class Details(TypedDict):
    policy: Performance
    log: Performance
    closeness: float
    has_model: bool
    period: float | None
    faults: list[str]
    objections: list[str]


class PlantScore(Score):
    stress: dict[str, float]
    pid: PidScore
    responses: Responses
    plant: Details


def plant_lines(result: PlantScore) -> list[str]:
    if not result["plant"]["has_model"]:
        return ["The log supports no model, so there is no estimate of this policy's cost."]
    size, period = abs(result["log_return"]), result["plant"]["period"]

    def gain_of(value: float) -> str:
        return f"{value / size:+.1%}" if size else f"{value:.4g}"

    def with_interval(scored: Score | PidScore) -> str:
        low, high = map(gain_of, scored["gain_interval"])
        of_cost = " of the log's cost" if size else ""
        return f"{gain_of(scored['gain'])}{of_cost} (95% interval {low} to {high})"

    lines = [*response_lines(result["responses"], period), *_table(result["plant"])]
    lines.append(f"A PID, retuned in the same model, gains {with_interval(result['pid'])}:")
    for name, pid in result["pid"]["settings"].items():
        times = _time(pid["integral_time"], period), _time(pid["derivative_time"], period)
        lines.append(
            "  {} on {}: gain {:.3g}, Ti {}, Td {}".format(
                name, pid["tracks"], pid["proportional_gain"], *times
            )
        )
    surely_gains = result["pid"]["gain_interval"][0] > 0 and not result["plant"]["faults"]
    if surely_gains and result["pid"]["gain"] > result["gain"] - AS_GOOD * size:
        lines.append("  It does about as well as this policy, or better, and is simpler.")
    if result["stress"]:
        gains = ", ".join(f"{case} {gain_of(gain)}" for case, gain in result["stress"].items())
        lines.append(f"This policy's gain where the model is wrong: {gains}.")
    return [*lines, f"Gain: {with_interval(result)}."]


def response_lines(responses: Responses, period: float | None) -> list[str]:
    lines = ["The model's step responses:"]
    for actuator, by_column in responses.items():
        for column, x in by_column.items():
            dead_time = f"dead time {_time(x['dead_time'], period)}"
            if not x["gain"]:
                text = "no effect"
            elif x["time_constant"] is None:
                text = f"an integrator, {x['gain']:.3g} in each row, {dead_time}"
            else:
                lag = _time(x["time_constant"], period)
                text = f"gain {x['gain']:.3g}, {dead_time}, time constant {lag}"
            lines.append(f"  {actuator} to {column}: {text}")
    return lines


def _time(rows: float, period: float | None) -> str:
    seconds = f" ({float(f'{rows * period:.3g}'):g} s)" if period else ""
    return f"{rows:.1f} rows{seconds}"


def _table(plant: Details) -> list[str]:
    both = plant["policy"], plant["log"]
    table = [["For each step", "this policy, in the model", "the log"]]
    table.append(["  cost", *(f"{x['cost']:.4g}" for x in both)])
    for name in plant["log"]["tracking_error"]:
        table.append([f"  error in {name}", *(f"{x['tracking_error'][name]:.4g}" for x in both)])
    for name in plant["log"]["travel"]:
        table.append([f"  travel of {name}", *(f"{x['travel'][name]:.4g}" for x in both)])
    table.append(["  time outside limits", *(f"{x['outside_limits']:.2%}" for x in both)])
    width = max(len(row[0]) for row in table)
    return [f"{name:<{width}}  {ours:>25}  {theirs:>9}" for name, ours, theirs in table]
