"""A plant's score and its model's responses, in words."""

from typing import Any

AS_GOOD = 0.03  # of the log's cost, by which a PID may fall short and still do as well


def plant_lines(result: dict[str, Any]) -> list[str]:
    if not result["plant"]["has_model"]:
        return ["The log supports no model, so there is no estimate of this policy's cost."]
    size, period = abs(result["log_return"]), result["plant"]["period"]

    def gain_of(value: float) -> str:
        return f"{value / size:+.1%}" if size else f"{value:.4g}"

    def with_interval(scored: dict[str, Any]) -> str:
        low, high = map(gain_of, scored["gain_interval"])
        of_cost = " of the log's cost" if size else ""
        return f"{gain_of(scored['gain'])}{of_cost} (95% interval {low} to {high})"

    lines = [*response_lines(result["responses"], period), *_table(result["plant"])]
    lines.append(f"A PID, retuned in the same model, gains {with_interval(result['pid'])}:")
    for name, pid in result["pid"]["settings"].items():
        times = (_time(pid[f"{term}_time"], period) for term in ("integral", "derivative"))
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


def response_lines(responses: dict[str, Any], period: float | None) -> list[str]:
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


def _table(plant: dict[str, Any]) -> list[str]:
    both = [plant[which] for which in ("policy", "log")]
    table = [["For each step", "this policy, in the model", "the log"]]
    table.append(["  cost", *(f"{x['cost']:.4g}" for x in both)])
    for kind, title in ("tracking_error", "error in"), ("travel", "travel of"):
        for name in both[0][kind]:
            table.append([f"  {title} {name}", *(f"{x[kind][name]:.4g}" for x in both)])
    table.append(["  time outside limits", *(f"{x['outside_limits']:.2%}" for x in both)])
    width = max(len(row[0]) for row in table)
    return [f"{name:<{width}}  {ours:>25}  {theirs:>9}" for name, ours, theirs in table]
