"""A plant run's figures: its model, and both controllers side by side."""

import numpy as np

from nfq.policy.plant.policy import PlantPolicy
from nfq.sources.plant import bands
from nfq.sources.plant.replay import in_charge, recorded, run_starts
from nfq.sources.plant.responses import curve_of
from nfq.sources.plant.score import Judge
from nfq.sources.plant.study import Study
from nfq.tools.report.plots import label, new_figure, to_svg

RUNS = 4
RESPONSE_HORIZONS, SHOWN_HORIZONS = 4, 25
MOST_COLUMNS = 6


def step_responses(judge: Judge) -> bytes:
    study, objective = judge.study, judge.study.recording.objective
    columns = [target.column for target in objective.tracked[:MOST_COLUMNS]]
    actuators, length = objective.actuators.names[:MOST_COLUMNS], RESPONSE_HORIZONS * study.horizon
    figure = new_figure(0.8 + 2.4 * len(columns))
    plots = figure.subplots(len(columns), len(actuators), squeeze=False, sharex=True)
    for (at, actuator), plot in np.ndenumerate(plots):
        for simulator in judge.simulators:
            form = simulator.model
            number = [output.column for output in form.outputs].index(columns[at])
            response = np.append(0, curve_of(form, columns[at], actuator)[:length])
            members = simulator.plant.factors[:, number, actuator] @ bands.split(response)
            plot.plot(members.T, color="C0", alpha=0.15)
        plot.plot(np.append(0, curve_of(study.model, columns[at], actuator)[:length]), color="#222")
        plots[at, 0].set(ylabel=label(objective.names[columns[at]]))
        plots[-1, actuator].set(xlabel=f"rows after a step of 1 in {label(actuators[actuator])}")
    return to_svg(figure)


def free_runs(study: Study) -> bytes:
    """From the half of the log in which the plant moves more."""
    recording, model = study.recording, study.model
    length = min(RESPONSE_HORIZONS * study.horizon, int(recording.left.max()))
    starts = recording.run_starts(length)
    runs = starts[recording.left[starts] >= length, None] + np.arange(length)
    watched = recording.objective.watched[:MOST_COLUMNS]
    swings = np.ptp(recording.after[runs, watched[0]], axis=1)
    livelier = np.sort(np.argsort(-swings)[: max(len(runs) // 2, 1)])
    shown = runs[livelier[np.linspace(0, len(livelier) - 1, RUNS).astype(int)]]
    figure = new_figure(0.8 + 2 * len(watched))
    plots = figure.subplots(len(watched), RUNS, squeeze=False, sharex=True)
    for (at, number), plot in np.ndenumerate(plots):
        output, steps = model.output(watched[at]), shown[number]
        changes = output.dynamics.simulated(model.series(output).inputs[: steps[-1] + 1])[steps]
        levels = output.curve(recording.rows[steps[0], output.column]) + changes.cumsum()
        plot.plot(recording.after[steps, output.column], color="#555", label="log")
        plot.plot(output.curve.inverse(levels), color="C0", label="model")
        plots[at, 0].set(ylabel=label(recording.objective.names[output.column]))
        plots[-1, number].set(xlabel="steps")
    figure.legend(*plots[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return to_svg(figure)


def both_controllers(judge: Judge, policy: PlantPolicy) -> bytes:
    """On the start of the run in which the setpoints change most, or else of the longest."""
    study = judge.study
    objective = judge.study.recording.objective
    logged = judge.study.recording.rows
    played, _ = recorded(study, judge.likeliest, in_charge(study, policy))
    runs = np.split(np.arange(len(logged)), run_starts(study)[1:])
    runs = [run[: SHOWN_HORIZONS * study.horizon] for run in runs]

    def interest(run: np.ndarray) -> tuple[float, int]:
        return np.abs(np.diff(logged[run][:, objective.setpoints], axis=0)).sum(), len(run)

    shown = max(runs, key=interest)
    actuators = range(len(objective.columns), len(objective.names))
    columns = [*objective.watched[:MOST_COLUMNS], *actuators[:MOST_COLUMNS]]
    figure = new_figure(0.8 + 1.8 * len(columns))
    for plot, column in zip(figure.subplots(len(columns), sharex=True), columns, strict=True):
        plot.plot(logged[shown, column], color="#555", label="the log")
        plot.plot(played[shown, column], color="C0", label="the policy, in the model")
        for target in objective.tracked:
            if target.column == column:
                setpoint = np.broadcast_to(target.value(logged[shown]), len(shown))
                plot.plot(setpoint, "--", color="C1", drawstyle="steps-post", label="setpoint")
        plot.set(ylabel=label(objective.names[column]))
    figure.axes[-1].set(xlabel="steps")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return to_svg(figure)
