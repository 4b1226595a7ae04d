"""A policy's file. Every name in it is spelt out here, so that no refactoring can change it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nfq.base import archive
from nfq.base.errors import InputError
from nfq.networks.build import module_constants
from nfq.networks.file import Json, read_network, write_network
from nfq.networks.module_source import Trust
from nfq.networks.network import Network, Params
from nfq.policy.flat_policy import FlatPolicy
from nfq.policy.guard import Guard
from nfq.policy.plant.file import (
    read_actuators,
    read_controller,
    write_actuators,
    write_controller,
)
from nfq.spaces.actions import Head
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.images import ImageSpaces
from nfq.spaces.observations import Leaf, Spaces


def write_policy(path: Path, policy: FlatPolicy) -> None:
    meta: Json = {
        "spaces": _write_spaces(policy.spaces),
        "layout": write_network(policy.network),
        "gamma": policy.gamma,
        "advantage": policy.advantage,
    }
    arrays = name_params(policy.params) | module_constants(policy.network)
    if guard := policy.guard:
        meta["guard"] = {"layout": write_network(guard.network), "support": guard.support}
        meta["guard"]["enough"] = guard.enough
        arrays |= name_params(guard.params, "guard/")
    if controller := policy.controller:
        meta["plant"], controllers_arrays = write_controller(controller)
        meta["verdict"] = policy.verdict
        arrays |= controllers_arrays
    archive.save(path, "policy", meta, arrays)


def read_policy(path: Path, trust: Trust) -> FlatPolicy:
    meta, arrays = archive.load(path, "policy")
    try:
        if meta["format"] == 1:
            _upgrade_format_1(meta)
        network = read_network(meta["layout"], trust)
        params = _read_params(arrays, "", network)
        for name, constant in module_constants(network).items():
            constant[...] = arrays[name]
        guard = None
        if "guard" in meta:
            guard_network = read_network(meta["guard"]["layout"], Trust())
            guard_params = _read_params(arrays, "guard/", guard_network)
            enough = meta["guard"].get("enough", 1.0)
            guard = Guard(guard_network, guard_params, meta["guard"]["support"], enough)
        spaces = _read_spaces(meta["spaces"])
        controller = read_controller(meta["plant"], arrays) if "plant" in meta else None
        gamma, advantage = meta["gamma"], meta["advantage"]
        verdict = meta.get("verdict")
        return FlatPolicy(spaces, network, params, gamma, advantage, guard, controller, verdict)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a complete nfq policy: {error}.") from None


def _upgrade_format_1(meta: Json) -> None:
    meta["layout"]["layer_norm"] = False
    if "guard" in meta:
        meta["guard"]["layout"]["layer_norm"] = False
    spaces = meta["spaces"]
    spaces["action_keys"] = spaces["offered_actions"] = None
    for leaf in spaces["leaves"] or ():
        # It kept no shapes. The column of a lone number has no index, and the rest count as flat.
        is_number = "_".join(map(str, ["obs", *leaf["keys"]])) in spaces["columns"]
        leaf["axes"] = 0 if is_number else 1


def name_params(params: Params, prefix: str = "") -> dict[str, np.ndarray]:
    return {
        f"{prefix}weights": params.weights,
        f"{prefix}obs_mean": params.obs_mean,
        f"{prefix}obs_gain": params.obs_gain,
        f"{prefix}value_offset": params.value_offset,
        f"{prefix}value_scale": params.value_scale,
        f"{prefix}value_bounds": params.value_bounds,
    }


def _read_params(arrays: Mapping[str, np.ndarray], prefix: str, network: Network) -> Params:
    if arrays[f"{prefix}weights"].shape != (1, network.size):
        raise ValueError("its weights do not fit its network")
    return Params(
        weights=arrays[f"{prefix}weights"],
        obs_mean=arrays[f"{prefix}obs_mean"],
        obs_gain=arrays[f"{prefix}obs_gain"],
        value_offset=arrays[f"{prefix}value_offset"],
        value_scale=arrays[f"{prefix}value_scale"],
        value_bounds=arrays[f"{prefix}value_bounds"],
    )


def _write_spaces(spaces: Spaces) -> Json:
    if isinstance(spaces, ImageSpaces):
        image = {"shape": spaces.shape, "dtype": spaces.dtype}
        return {"image": image, **_write_head(spaces.head), "history": spaces.history}
    leaves = None
    if spaces.leaves is not None:
        leaves = [
            {"keys": leaf.keys, "starts": leaf.starts, "axes": leaf.axes} for leaf in spaces.leaves
        ]
    return {
        "columns": spaces.columns,
        "categories": spaces.categories,
        **_write_head(spaces.head),
        "leaves": leaves,
        "history": spaces.history,
    }


def _read_spaces(saved: Json) -> Spaces:
    head = _read_head(saved)
    if image := saved.get("image"):
        return ImageSpaces.of(tuple(image["shape"]), image["dtype"], head, saved["history"])
    leaves = None
    if saved["leaves"] is not None:
        leaves = [Leaf(leaf["keys"], leaf["starts"], leaf["axes"]) for leaf in saved["leaves"]]
    return Spaces(saved["columns"], saved["categories"], head, leaves, saved["history"])


def _write_head(head: Head) -> Json:
    if isinstance(head, Enumerated):
        return {
            "actions": head.actions,
            "action_dtype": head.dtype,
            "action_keys": head.keys,
            "offered_actions": head.offered,
        }
    return write_actuators(head)


def _read_head(saved: Json) -> Head:
    if "actuators" not in saved:
        return Enumerated(
            saved["actions"], saved["action_dtype"], saved["action_keys"], saved["offered_actions"]
        )
    return read_actuators(saved)
