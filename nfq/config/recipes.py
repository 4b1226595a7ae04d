"""Where a kind of run departs from the keys' usual values. docs/algorithm.md gives the reasons."""

from typing import Any

Recipe = dict[str, Any]  # by dotted key

COMMON: Recipe = {"fit.batch_size": 128, "stop.steps": 100_000, "stop.iterations": 30}
# Early on it is the number of gradient steps that counts, and hardly their rows.
DISCRETE = COMMON | {"fit.batch_share": 1 / 32}
# For a log whose only signal is the few rows where an episode fails. No new data corrects an
# overfit to them, so the network is kept much smoother.
SMOOTH = COMMON | {
    "net.hidden": [32, 32],
    "net.activation": "tanh",
    "net.layer_norm": False,
    "net.shrink": 0.07,
    "optimizer.lr": 6e-3,
    "optimizer.weight_decay": 0.3,
    "fit.batch_size": 256,
    "fit.value_range": 0.25,
}
# Its actions are seldom tried twice, so it overfits sooner, and a row's later steps soon go stale.
FACTORED = COMMON | {
    "optimizer.lr": 8e-3,
    "optimizer.weight_decay": 0.1,
    "fit.steps_per_target": 8,
    "fit.gamma": 0.99,
    "fit.average": 0.97,
    "fit.recency": 2.0,
    "fit.n_step": 1,
    "collect.hold": 1,
}
CONTINUOUS = COMMON | {
    "net.hidden": [128, 128],
    "net.shrink": 1.0,
    "optimizer.lr": 2e-3,
    "optimizer.weight_decay": 0.01,
    "fit.steps_per_target": 8,
    "fit.gamma": 0.99,
    "fit.average": 0.97,
    "fit.anneal_steps": 30_000,
    "fit.n_step_from": 3000,  # a policy that still changes fast soon outdates a row's later steps
    "fit.recency": 1.5,
    "fit.actor_rate": 0.3,
    "fit.target_noise": 0.1,
    "fit.actor_noise": 0.1,
    "fit.pessimism": "endings",
    "collect.steps": 200,
    "collect.num_envs": 2,  # more would each finish few long episodes, and so see few starts
    "collect.epsilon_steps": 2000,
    "collect.max_epsilon": 0.2,
    "collect.hold": 1,
    "collect.cut_runaways": True,
}
# No new data corrects the critics' errors.
CONTINUOUS_FIXED_BATCH = CONTINUOUS | {
    "fit.huber": 0.03,
    "fit.actor_noise": 0.0,
    "fit.pessimism": "always",
    "collect.cut_runaways": False,
    "stop.iterations": 250,
}
# A model's steps cost little, and come in batches.
PLANT = CONTINUOUS | {
    "net.hidden": [32, 32],
    "fit.anneal_steps": 10_000,
    "fit.steps_per_target": 16,
    "fit.n_step": 1,
    "fit.recency": 1.0,
    "fit.actor_rate": 1.0,
    "fit.target_noise": 0.0,
    "fit.actor_noise": 0.0,
    "fit.pessimism": "always",
    "collect.cut_runaways": False,
    "collect.steps": 1024,
    "collect.num_envs": 64,
    "collect.epsilon_steps": 10_000,
    "collect.random_steps": 0,
    "stop.steps": 60_000,
}
PIXELS = COMMON | {
    "net.hidden": [128],
    "fit.batch_share": 1 / 8,
    "fit.steps_per_target": 4,
    "fit.gamma": 0.99,
    "fit.average": 0.97,
    "fit.anneal_steps": 20_000,
    "fit.n_step": 5,
    "collect.steps": 400,
    "collect.num_envs": 8,
    "collect.epsilon_steps": 5000,
    "collect.hold": 1,
}
# Early on, a row's later steps soon go stale, and hide what a reading near its aim is worth.
PIXELS_AND_READINGS = PIXELS | {"fit.n_step": 3, "fit.n_step_from": 10_000}
CONTINUOUS_PIXELS = CONTINUOUS | {
    "net.hidden": [128],
    "optimizer.lr": 1e-3,
    "fit.steps_per_target": 2,
}
# Strips say where things are. It takes a further layer to set one against another.
STRIPS: Recipe = {"net.hidden": [128, 128]}

# For a simulator, by its pairs of an input and an actuator, or of an input and a listed action.
FEW_PAIRS, MANY_PAIRS = 12, 500
SMALL_DISCRETE = DISCRETE | {"net.hidden": [48, 48]}
LESS_ARITHMETIC: Recipe = {"net.hidden": [64, 64]}
# Or an actor may find one way to its goal, and never try the other side.
BOLD_START: Recipe = {"collect.max_epsilon": 0.3, "collect.early_hold": 32}
# Four times the gradient steps, each of them shorter and on half the rows.
MORE_ARITHMETIC: Recipe = {
    "optimizer.lr": 1e-3,
    "optimizer.weight_decay": 0.1,
    "fit.steps_per_target": 32,
    "fit.batch_size": 64,
    "fit.gamma": 0.98,
    "fit.average": 0.99,
    "fit.anneal_steps": 100_000,
    "fit.sparse_inputs": True,
}
