"""A plant run's figures: its model against held-out data, and both controllers side by side."""

import numpy as np

from nfq.model.plant_policy import PlantPolicy
from nfq.plant.plant import Plant
from nfq.plant.replay import replay
from nfq.tools.report.plots import label, new_figure, to_svg

RUNS = 4
SHOWN_HORIZONS = 25
MOST_COLUMNS = 6


def held_out_runs(plant: Plant) -> bytes:
    """Evenly spaced runs from the half in which the plant moves more."""
    recording, found = plant.recording, plant.identified
    watched, length = plant.objective.watched[:MOST_COLUMNS], found.predicted.shape[1]
    truth = recording.after[found.starts[:, None] + np.arange(length)][..., watched]
    livelier = np.sort(np.argsort(-np.ptp(truth[..., 0], axis=1))[: max(len(truth) // 2, 1)])
    shown = livelier[np.linspace(0, len(livelier) - 1, RUNS).astype(int)]
    figure = new_figure(0.8 + 2 * len(watched))
    plots = figure.subplots(len(watched), RUNS, squeeze=False, sharex=True)
    for (at, number), plot in np.ndenumerate(plots):
        plot.plot(truth[shown[number], :, at], color="#555", label="log")
        plot.plot(found.predicted[shown[number], :, at], color="C0", label="model")
        plots[at, 0].set(ylabel=label(plant.objective.names[watched[at]]))
        plots[-1, number].set(xlabel="steps")
    figure.legend(*plots[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return to_svg(figure)


def both_controllers(plant: Plant, policy: PlantPolicy) -> bytes:
    """On the start of the run in which the setpoints change most, or else of the longest."""
    objective, played = plant.objective, replay(plant, policy, np.ones(1))
    logged = plant.recording.rows[played.steps]
    runs = np.split(np.arange(len(logged)), np.flatnonzero(np.diff(played.run)) + 1)
    runs = [run[: SHOWN_HORIZONS * plant.horizon] for run in runs]

    def interest(run: np.ndarray) -> tuple[float, int]:
        return np.abs(np.diff(logged[run][:, objective.setpoints], axis=0)).sum(), len(run)

    shown = max(runs, key=interest)
    actuators = range(len(objective.columns), len(objective.names))
    columns = [*objective.watched[:MOST_COLUMNS], *actuators[:MOST_COLUMNS]]
    figure = new_figure(0.8 + 1.8 * len(columns))
    for plot, column in zip(figure.subplots(len(columns), sharex=True), columns, strict=True):
        plot.plot(logged[shown, column], color="#555", label="the log")
        plot.plot(played.rows[shown, 0, column], color="C0", label="the policy, in the model")
        for target in objective.tracked:
            if target.column == column:
                setpoint = np.broadcast_to(target.value(logged[shown]), len(shown))
                plot.plot(setpoint, "--", color="C1", drawstyle="steps-post", label="setpoint")
        plot.set(ylabel=label(objective.names[column]))
    figure.axes[-1].set(xlabel="steps")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return to_svg(figure)
