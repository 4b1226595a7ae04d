"""How a run on a plant's log begins and ends."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nfq.base.seeding import Purpose
from nfq.config import Config, EvalConfig
from nfq.methods.actor_critic import ActorCritic
from nfq.networks.dense import Dense
from nfq.policy.plant.controller import Controller
from nfq.policy.plant.policy import PlantPolicy
from nfq.policy.plant.regulator import Regulator
from nfq.policy.policy import Policy
from nfq.sources.plant.plant import Plant
from nfq.sources.plant.recording import read_recording
from nfq.sources.plant.score import Judge, score
from nfq.sources.plant.study import Study
from nfq.training.arena import exactly
from nfq.training.loop import Loop
from nfq.training.problem import Sources

CHECK_EPISODES = 64
# The share of the cost that a network must save beside the law alone. Less may be the luck of the
# best of many checks.
WORTH_A_NETWORK = 0.02


def plant_sources(
    config: Config,
    source: object,
    start: Policy | None,
    saved: Controller | None,
    say: Callable[[str], None],
) -> tuple[Sources, Policy | None]:
    """Also the policy of init_from, if its network fits. It completes the config."""
    if start and start.controller:  # or its inputs would change their meaning
        config.plant.horizon = config.plant.horizon or start.controller.horizon
    recording = read_recording(source, config)
    if config.plant.margin is None:
        from nfq.sources.plant.format_2.plant import OldPlant

        old = OldPlant(recording)
        return Sources(old.task(is_training=True), old.task(is_training=False), None, old), start

    if config.eval.episodes == EvalConfig().episodes:
        config.eval.episodes = CHECK_EPISODES
    plant = Plant(
        recording, config.eval.episodes, saved if isinstance(saved, Regulator) else None, say
    )
    if (
        start
        and start.controller
        and set(start.spaces.columns) != set(plant.controller.feature_names())
    ):
        plant.notes.append("The network of init_from has other inputs, so a new one is trained.")
        start = None
    return Sources(plant.task(is_training=True), plant.task(is_training=False), None, plant), start


def keep_law_unless_beaten(loop: Loop) -> None:
    """After the closing evaluation. An actor whose last layer is 0 leaves the law's moves alone."""
    network, assessor, closing = loop.network, loop.assessor, loop.closing
    if not (isinstance(network, ActorCritic) and isinstance(network.actor, Dense)):
        return
    assert assessor and closing
    everyone = np.arange(loop.settings.num_seeds)
    alone = loop.progress.last.take(everyone)
    for part in network.actor.layers(network.parts(alone.weights)[0])[-1]:
        part[:] = 0
    plan = exactly(loop.settings.eval.episodes)
    played = [
        assessor.arena.play(x, everyone, Purpose.REPORT_EPISODE, plan)
        for x in (alone, loop.progress.best)
    ]
    laws, bests = (x.mean(x.returns) for x in played)
    unbeaten = np.flatnonzero(~(bests > laws + WORTH_A_NETWORK * np.abs(laws)))
    loop.progress.best.put(unbeaten, alone)
    closing.best_return[unbeaten] = laws[unbeaten]


def judge_seeds(loop: Loop, study: Study) -> dict[int, dict[str, Any]]:
    """The score of each seed's best policy."""
    judge, first = Judge(study), loop.settings.seed
    policies = {seed: loop.policy(seed) for seed in range(first, first + loop.settings.num_seeds)}
    return {seed: score(judge, x) for seed, x in policies.items() if isinstance(x, PlantPolicy)}
