"""Reads a policy's file. Each part spells out its own names there, beside its `describe`."""

from pathlib import Path

from nfq.base import archive
from nfq.base.archive import Arrays, Json
from nfq.base.errors import InputError
from nfq.methods.choice import read_method
from nfq.networks.module_source import Trust
from nfq.networks.network import Params
from nfq.policy.policy import Policy
from nfq.spaces.cameras import CameraSpaces
from nfq.spaces.images import ImageSpaces
from nfq.spaces.observations import Spaces


def read_policy(path: Path, trust: Trust) -> Policy:
    meta, arrays = archive.load(path, "policy")
    try:
        return _read(meta, arrays, trust)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a complete nfq policy: {error}.") from None


def _read(meta: Json, arrays: Arrays, trust: Trust) -> Policy:
    if meta["format"] == 1:
        _upgrade_format_1(meta)
    spaces = _read_spaces(meta["spaces"])
    method = read_method(meta, trust)
    archive.copy_into(method.network.constants, arrays)
    parts = spaces, method, Params.read_from(arrays, "", method.network.size), meta["gamma"]
    if "plant" in meta:
        from nfq.policy.plant.file import read_controller
        from nfq.policy.plant.policy import PlantPolicy

        controller = read_controller(meta["plant"], arrays)
        return PlantPolicy(*parts, verdict=meta.get("verdict"), controller=controller)
    if "guard" in meta:
        from nfq.policy.guard import Guard

        return Policy(*parts, guard=Guard.read_from(meta["guard"], arrays))
    return Policy(*parts)


def _read_spaces(saved: Json) -> Spaces:
    if "cameras" in saved:
        return CameraSpaces.read_from(saved)
    return (ImageSpaces if "image" in saved else Spaces).read_from(saved)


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
