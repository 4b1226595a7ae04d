"""The defaults that depend on the kind of run. docs/algorithm.md gives the reasons."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    hidden: tuple[int, ...]
    activation: str
    layer_norm: bool
    shrink: float
    adam_lr: float
    weight_decay: float
    batch_size: int
    batch_share: float
    value_range: float
    steps_per_target: int = 16
    collect_steps: int = 256
    offline_iterations: int = 30
    pull: float = 0.0
    gamma: float = 0.993
    average: float = 0.95
    anneal_steps: int = 8000
    num_envs: int = 4
    epsilon_steps: int = 1500
    max_epsilon: float = 1.0
    hold: int = 4
    online_steps: int = 100_000
    n_step: int = 3
    log_n_step: int = 1  # a log does not say what explored, so longer rows value the logger
    n_step_from: int = 0
    recency: float = 1.0
    huber: float = 0.0
    actor_rate: float = 1.0
    target_noise: float = 0.0
    random_steps: int = 0  # for each pair of a feature and an actuator


ONLINE = Recipe(
    hidden=(64, 64),
    activation="relu",
    layer_norm=True,
    shrink=0.5,
    adam_lr=3e-3,
    weight_decay=0.05,
    batch_size=128,
    batch_share=1 / 16,  # so that a small buffer costs little arithmetic
    value_range=10.0,
)
FIXED_BATCH = replace(ONLINE, batch_share=1.0)
# Where every step pays the same, only the few rows that end an episode carry a signal. No new data
# corrects an overfit to them, so the network is kept much smoother.
SPARSE_FIXED_BATCH = Recipe(
    hidden=(32, 32),
    activation="tanh",
    layer_norm=False,
    shrink=0.07,
    adam_lr=6e-3,
    weight_decay=0.3,
    batch_size=256,
    batch_share=1.0,
    value_range=0.25,
)
CONTINUOUS = replace(
    ONLINE,
    hidden=(128, 128),
    shrink=1.0,
    weight_decay=0.01,
    steps_per_target=8,
    collect_steps=200,
    adam_lr=2e-3,
    gamma=0.99,
    average=0.97,
    anneal_steps=30_000,
    num_envs=2,  # more would each finish few long episodes, and so see few starts
    epsilon_steps=2000,
    max_epsilon=0.2,
    hold=1,
    n_step_from=3000,  # a policy that still changes fast soon outdates the later steps of a row
    log_n_step=3,  # an actor stays near the logger anyway, and one step lets its values run off
    recency=1.5,
    actor_rate=0.3,
    target_noise=0.1,
    huber=0.03,
    random_steps=50,  # an actor that leads from the start often settles on the first gait it finds
)
CONTINUOUS_FIXED_BATCH = replace(CONTINUOUS, batch_share=1.0, offline_iterations=250, pull=5.0)
# A model's steps cost little, and come in batches.
PLANT = replace(
    CONTINUOUS,
    hidden=(32, 32),
    anneal_steps=10_000,
    steps_per_target=16,
    collect_steps=1024,
    num_envs=64,
    epsilon_steps=10_000,
    online_steps=60_000,
    n_step=1,
    recency=1.0,
    actor_rate=1.0,
    target_noise=0.0,
    huber=0.0,  # it would play down the rare steps outside a limit
    random_steps=0,
)
PIXELS = replace(
    ONLINE,
    hidden=(128,),
    batch_share=1 / 8,
    steps_per_target=4,
    collect_steps=400,
    gamma=0.99,
    average=0.97,
    anneal_steps=20_000,
    num_envs=8,
    epsilon_steps=5000,
    hold=1,
    n_step=5,
)
CONTINUOUS_PIXELS = replace(CONTINUOUS, hidden=(128,), adam_lr=1e-3, steps_per_target=2)


def choose_recipe(
    is_continuous: bool, collects: bool, is_plant: bool, is_sparse: bool, is_image: bool
) -> Recipe:
    if is_image:
        return CONTINUOUS_PIXELS if is_continuous else PIXELS
    if is_plant:
        return PLANT
    if is_continuous:
        return CONTINUOUS if collects else CONTINUOUS_FIXED_BATCH
    if collects:
        return ONLINE
    return SPARSE_FIXED_BATCH if is_sparse else FIXED_BATCH
