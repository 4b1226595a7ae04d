"""A plant's `Controller.move` in ONNX. All that it needs of the history is among the features."""

import numpy as np

from nfq.export.onnx_graph import Graph
from nfq.policy.plant.controller import Controller
from nfq.policy.plant.regulator import AUTHORITY, Regulator


def add_move(node: Graph, controller: Controller, action: str) -> str:
    """The positions, which may still lie beyond their limits."""
    width = controller.actuators.width

    def feature(group: int) -> str:
        return node(
            "Gather", "obs", len(controller.read) + group * width + np.arange(width), axis=1
        )

    last, own = (
        feature(0),
        node("Mul", node("Mul", action, node("Abs", action)), controller.max_move),
    )
    if not isinstance(controller, Regulator):
        return node("Add", last, own)
    if controller.is_free:
        move = node("Add", feature(1), own)
    else:
        move = node("Mul", feature(1), node("Pow", AUTHORITY, action))
    move = node("Min", node("Max", move, -controller.max_move), controller.max_move)
    wanted = node("Add", last, node("Mul", move, feature(2)))

    # An actuator with a few settings takes the highest whose threshold it has passed.
    positions = wanted
    for actuator, settings in enumerate(controller.settings):
        if settings is not None:
            thresholds = np.append(-np.inf, (settings[1:] + settings[:-1]) / 2)
            for setting, threshold in zip(settings.tolist(), thresholds, strict=True):
                only_this = np.where(np.arange(width) == actuator, threshold, np.inf)
                positions = node("Where", node("Greater", wanted, only_this), setting, positions)
    return positions
