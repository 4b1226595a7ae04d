"""A plant's controller in a policy's file or a checkpoint. Every name there is spelt out here."""

from collections.abc import Mapping

import numpy as np

from nfq.base.archive import Json
from nfq.policy.plant.alarm import Alarm
from nfq.policy.plant.controller import Controller
from nfq.policy.plant.curve import Curve
from nfq.policy.plant.regulator import Regulator
from nfq.policy.plant.window_controller import WindowController
from nfq.spaces.continuous import Continuous


def write_controller(controller: Controller) -> tuple[Json, dict[str, np.ndarray]]:
    meta: Json = {"columns": controller.columns, "gaps": controller.gap_names}
    meta |= {"horizon": controller.horizon, "period": controller.period}
    meta |= controller.actuators.describe()
    arrays = {"plant/max_move": controller.max_move, "plant/covered": controller.covered}
    if isinstance(controller, WindowController):
        arrays |= {"plant/matrix": controller.matrix, "plant/offset": controller.offset}
    if isinstance(controller, Regulator):
        meta["law"] = {
            "used": controller.used,
            "signals": controller.signals,
            "curves": [[x.knots.tolist(), x.values.tolist()] for x in controller.curves],
            "settings": [None if x is None else x.tolist() for x in controller.settings],
            "is_free": controller.is_free,
        }
        arrays |= {
            "plant/transition": controller.transition,
            "plant/law": controller.law,
            "plant/retreats": controller.retreats,
            "plant/typical_moves": controller.typical_moves,
            "plant/min_dwell": controller.min_dwell,
        }
    if alarm := controller.alarm:
        meta["alarm"] = {"rate": alarm.rate, "reasons": alarm.reasons}
        arrays |= {"plant/probes": alarm.probes, "plant/alarm_limits": alarm.limits}
    return meta, arrays


def read_controller(saved: Json, arrays: Mapping[str, np.ndarray]) -> Controller:
    shared: Json = {
        "columns": saved["columns"],
        "period": saved.get("period"),
        "actuators": Continuous.read_from(saved),
        "max_move": arrays["plant/max_move"],
        "horizon": saved["horizon"],
        "covered": arrays["plant/covered"],
        "gap_names": saved["gaps"],
    }
    if "law" not in saved:
        return WindowController(
            **shared, matrix=arrays["plant/matrix"], offset=arrays["plant/offset"]
        )
    law, alarm = saved["law"], saved["alarm"]
    return Regulator(
        **shared,
        used=law["used"],
        signals=law["signals"],
        curves=[Curve(np.array(knots), np.array(values)) for knots, values in law["curves"]],
        transition=arrays["plant/transition"],
        law=arrays["plant/law"],
        retreats=arrays["plant/retreats"],
        typical_moves=arrays["plant/typical_moves"],
        settings=[None if x is None else np.array(x) for x in law["settings"]],
        min_dwell=arrays["plant/min_dwell"],
        is_free=law["is_free"],
        alarm=Alarm(
            arrays["plant/probes"], alarm["rate"], arrays["plant/alarm_limits"], alarm["reasons"]
        ),
    )
