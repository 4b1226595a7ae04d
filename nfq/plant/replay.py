"""The log's own setpoints, disturbances and noise, played again with the policy in charge.

With the logged positions a member gives back the log exactly, since it adds its own residuals. So
only the effect of the policy's departures rests on the model.
"""

from typing import NamedTuple

import numpy as np

from nfq.model.plant_policy import PlantPolicy
from nfq.plant.objective import Costs
from nfq.plant.plant import Plant

LONGEST_RUN = 1000
MOST_STEPS = 60_000


class Replayed(NamedTuple):
    """Each column is [steps, members, ...]."""

    steps: np.ndarray  # those of the log, in order
    run: np.ndarray  # [steps], the number of each one's run
    rows: np.ndarray
    reward: np.ndarray
    costs: Costs


def replay(plant: Plant, policy: PlantPolicy, gains: np.ndarray) -> Replayed:
    """Member m answers the policy's departures from the log `gains[m]` times as strongly."""
    from nfq.plant.envs import ModelEnvs  # it imports Numba

    recording, members = plant.recording, len(gains)
    length = min(LONGEST_RUN, max(len(recording.steps) // 20, 4 * plant.horizon))
    starts = recording.steps[recording.age % length == 0]
    starts = starts[:: len(recording.steps) // MOST_STEPS + 1]
    member = np.tile(np.arange(members), len(starts))
    slots: np.ndarray = np.arange(len(member))
    envs = ModelEnvs(plant.ensemble, plant.residuals, policy.controller, len(slots), length)
    envs.begin(slots, starts.repeat(members), member)
    envs.gain[:] = gains[member, None]

    found = []
    while len(slots):
        steps = envs.at[slots].astype(int)
        reward, costs = envs.advance(slots, policy.choose(envs.features[slots].astype(np.float32)))
        found.append((steps, slots // members, envs.seen[slots, 1], reward, *costs))
        slots = slots[envs.batch.ages[slots] < envs.batch.limits[slots]]
    columns = [np.concatenate(parts) for parts in zip(*found, strict=True)]
    order = np.argsort(columns[0], kind="stable").reshape(-1, members)
    steps, run, rows, reward, *parts = (column[order] for column in columns)
    return Replayed(steps[:, 0], run[:, 0], rows, reward, Costs(*parts))
