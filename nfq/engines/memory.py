"""Refuses a run that cannot fit in memory, before any of it is taken."""

from nfq.base import machine
from nfq.base.errors import InputError
from nfq.config import Settings
from nfq.engines.choice import Choice
from nfq.networks.network import Network
from nfq.replay import frames
from nfq.spaces.images import ImageSpaces
from nfq.spaces.observations import Spaces

EPISODE_BYTES = 100  # for an evaluation episode's seed and results


def check_memory(
    settings: Settings, network: Network, spaces: Spaces, choice: Choice, capacity: int, row: int
) -> None:
    """`row` is the size in bytes of one transition, as it is collected."""
    num_seeds, batch_size = settings.num_seeds, min(capacity, settings.fit.batch_size)
    seeds_at_once = num_seeds if choice.name == "fused" else min(choice.threads, num_seeds)
    row_numbers = settings.fit.steps * batch_size if batch_size < capacity else 0
    stored_row: float = row
    if isinstance(spaces, ImageSpaces):
        stored_row = frames.SPARE * row / (2 * (spaces.history + 1))
    # The other engines take a large batch in parts.
    units = spaces.features + network.units + spaces.head.width
    activations = batch_size * units if choice.name == "reference" else 0
    bytes_by_key = {
        "buffer.capacity": num_seeds * capacity * stored_row,
        "net.hidden": 4 * (12 * num_seeds * network.size + 3 * activations),
        "fit.k": 4 * seeds_at_once * row_numbers,
    }
    if choice.name != "compiled":  # torch holds a minibatch's scaled states and next states
        bytes_by_key["fit.batch_size"] = 8 * seeds_at_once * batch_size * spaces.features
    if settings.device != "cpu":
        from nfq.engines.device import free_memory

        _check(bytes_by_key, free_memory(settings.device), f"{settings.device} has free")
    bytes_by_key["collect.steps"] = 3 * num_seeds * settings.collect.steps * row
    bytes_by_key["eval.episodes"] = EPISODE_BYTES * num_seeds * settings.eval.episodes
    _check(bytes_by_key, machine.memory_bytes(), "this process may use")


def _check(bytes_by_key: dict[str, float], have: int, who_has: str) -> None:
    need = sum(bytes_by_key.values())
    if need > have:
        largest = max(bytes_by_key, key=bytes_by_key.__getitem__)
        raise InputError(
            f"This run needs about {need / 1e9:,.1f} GB, and {who_has} {have / 1e9:,.1f}. "
            f"Lower {largest} or num_seeds."
        )
