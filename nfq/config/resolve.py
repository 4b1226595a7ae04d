"""From what was asked to what is run.

Once the task and the log are loaded, `resolve` gives the `Settings`, and `fill_in` writes its
choices into the config that the run saves.
"""

import math
from dataclasses import dataclass
from typing import TypeVar

from nfq.base.errors import InputError
from nfq.config.keys import replace
from nfq.config.prepare import does_collect
from nfq.config.recipes import Recipe, choose_recipe
from nfq.config.schema import (
    Config,
    EvalConfig,
)
from nfq.config.section import Usual
from nfq.config.settings import (
    WHOLE_BUFFER,
    Auto,
    CollectSettings,
    DataSettings,
    EvalSettings,
    FitSettings,
    Initialisation,
    NetSettings,
    OptimizerSettings,
    Settings,
    StopSettings,
)

LEARNING_RATES = {"rmsprop": 1e-3, "rprop": 1e-2, "sgd": 0.25}
SLACK = 0.1
MOST_RANDOM_STEPS = 5000
PLANT_HORIZONS = 1.5  # of plant.horizon, over which rewards count
PLANT_CHECK_EVERY = 6  # iterations
EPISODE_CAPS = (1000, 10_000)

T = TypeVar("T")


@dataclass(frozen=True)
class Facts:
    """What the settings depend on, beside the config."""

    has_env: bool = False
    has_log: bool = False
    has_action_mask: bool = False
    is_continuous: bool = False
    is_sparse: bool = False  # the log's steps all pay the same, but for those that end an episode
    threshold: float | None = None
    time_limit: int | None = None
    is_image: bool = False
    pairs: int = 0  # of a feature and an actuator
    horizon: int | None = None  # set for a plant, whose model is the environment


def resolve(config: Config, facts: Facts) -> Settings:
    collects = does_collect(config, facts.has_log)
    is_plant = bool(facts.horizon)
    recipe = choose_recipe(facts.is_continuous, collects, is_plant, facts.is_sparse, facts.is_image)
    steps = _given(config.collect.steps, recipe.collect_steps) if collects else 0
    if facts.is_continuous and config.net.paper:
        raise InputError("net.paper needs discrete actions. Set actions=discrete.")
    for name in "huber", "actor_rate", "target_noise":
        is_changed = getattr(config.fit, name) not in (None, getattr(recipe, name))
        if is_changed and not facts.is_continuous:
            raise InputError(f"fit.{name} has an effect only with actions=continuous.")
    collect, data = config.collect, config.data
    stop = _stop(config, facts, steps, recipe)
    return Settings(
        net=_net(config, recipe),
        optimizer=_optimizer(config, recipe),
        fit=_fit(config, facts, recipe),
        collect=CollectSettings(
            steps=steps,
            num_envs=_given(collect.num_envs, recipe.num_envs),
            epsilon=collect.epsilon,
            epsilon_steps=_given(collect.epsilon_steps, recipe.epsilon_steps),
            max_epsilon=_given(collect.max_epsilon, recipe.max_epsilon),
            random_steps=_given(collect.random_steps, _random_steps(config, facts, recipe)),
            hold=_given(collect.hold, recipe.hold),
            search=collect.search,
            workers=collect.workers if isinstance(collect.workers, int) else "auto",
            timeout=collect.timeout,
            single=config.env.single,
        ),
        eval=_eval(config, facts, stop, steps),
        stop=stop,
        data=DataSettings(
            data.history, data.holdout, data.support, data.evidence, not data.literal
        ),
        capacity=config.buffer.capacity or "auto",
        seed=config.seed,
        num_seeds=config.num_seeds,
        device=config.device,
        threads=config.threads or "auto",
        warm_start=bool(config.init_from),
        checkpoint_seconds=config.checkpoint_seconds,
        profile=config.profile,
    )


def fill_in(config: Config, settings: Settings, facts: Facts) -> Config:
    """The config that gives these settings whatever the defaults are, or later become."""
    fit = settings.fit
    chosen = {
        "net.hidden": settings.net.hidden,
        "net.activation": settings.net.activation,
        "net.layer_norm": settings.net.layer_norm,
        "net.shrink": settings.net.shrink,
        "optimizer.lr": settings.optimizer.lr,
        "optimizer.weight_decay": settings.optimizer.weight_decay,
        "fit.batch_size": None if fit.batch_size == WHOLE_BUFFER else fit.batch_size,
        "fit.batch_share": fit.batch_share,
        "fit.value_range": fit.value_range,
        "actions": "continuous" if facts.is_continuous else "discrete",
        "fit.steps_per_target": fit.steps_per_target,
        "fit.n_step": fit.n_step,
        "fit.slack": None if fit.slack == math.inf else fit.slack,
        "fit.advantage": fit.advantage,
        "collect.steps": settings.collect.steps,
        "collect.num_envs": settings.collect.num_envs,
        "collect.epsilon_steps": settings.collect.epsilon_steps,
        "collect.max_epsilon": settings.collect.max_epsilon,
        "collect.random_steps": settings.collect.random_steps,
        "collect.hold": settings.collect.hold,
        "fit.gamma": fit.gamma,
        "fit.recency": fit.recency,
        "fit.n_step_from": fit.n_step_from,
        "fit.huber": fit.huber,
        "fit.actor_rate": fit.actor_rate,
        "fit.target_noise": fit.target_noise,
        "fit.average": fit.average,
        "fit.anneal_steps": 0 if fit.anneal_steps == math.inf else fit.anneal_steps,
        "plant.horizon": facts.horizon,
        "eval.every": None if settings.eval.every == "auto" else settings.eval.every,
    }
    if not (settings.collect.steps or config.stop.minutes):
        chosen["stop.iterations"] = settings.stop.iterations
    if settings.stop.steps:
        chosen["stop.steps"] = settings.stop.steps
    if facts.has_env and not facts.time_limit:
        chosen["eval.max_steps"] = settings.eval.max_steps
    return replace(config, chosen)


def _given(value: T | None, default: T) -> T:
    return default if value is None or isinstance(value, Usual) else value


def _random_steps(config: Config, facts: Facts, recipe: Recipe) -> int:
    has_head_start = facts.has_log or config.init_from
    if has_head_start or config.collect.epsilon_steps == 0 or config.env.single:
        return 0
    return min(recipe.random_steps * facts.pairs, MOST_RANDOM_STEPS)


def _net(config: Config, recipe: Recipe) -> NetSettings:
    net = config.net
    layers = net.conv if isinstance(net.conv, list) else []
    initialisation: Initialisation = "fan_in"
    if net.paper:
        initialisation = "fixed"
    elif config.fit.scale:
        initialisation = "small_output"
    hidden = recipe.hidden if net.hidden is None else tuple(net.hidden)
    # Normalising one or two units leaves nothing but a sign.
    can_normalise = not net.paper and min(hidden, default=0) > 2
    return NetSettings(
        hidden=hidden,
        activation=_given(net.activation, recipe.activation),
        shrink=_given(net.shrink, recipe.shrink),
        action_is_input=net.paper,
        sigmoid_output=net.paper,
        layer_norm=_given(net.layer_norm, recipe.layer_norm and can_normalise),
        initialisation=initialisation,
        conv="auto" if net.conv == "auto" else tuple((a, b, c) for a, b, c in layers),
        module=net.module,
    )


def _optimizer(config: Config, recipe: Recipe) -> OptimizerSettings:
    optimizer = config.optimizer
    lr = recipe.adam_lr if optimizer.name == "adam" else LEARNING_RATES[optimizer.name]
    if optimizer.name == "sgd":  # only its step grows with the values
        lr = lr / _given(config.fit.value_range, recipe.value_range) if config.fit.scale else 1e-3
    weight_decay = 0.0
    # The amounts suit steps of about lr. Those of Rprop and SGD soon become far smaller.
    if optimizer.name in ("adam", "rmsprop"):
        weight_decay = recipe.weight_decay
    return OptimizerSettings(
        name=optimizer.name,
        lr=_given(optimizer.lr, lr),
        weight_decay=_given(optimizer.weight_decay, weight_decay),
    )


def _fit(config: Config, facts: Facts, recipe: Recipe) -> FitSettings:
    fit = config.fit
    grows = fit.batch_size == "auto" and config.optimizer.name != "rprop"
    average = _given(fit.average, recipe.average)
    gamma = 1 - 1 / (PLANT_HORIZONS * facts.horizon) if facts.horizon else recipe.gamma
    # Only a dense network's weights can be restated for other scales.
    rescales = fit.scale and not (config.init_from and (config.net.conv or config.net.module))
    return FitSettings(
        k=fit.k,
        steps_per_target=_given(fit.steps_per_target, recipe.steps_per_target),
        batch_size=_batch_size(config, recipe),
        gamma=_given(fit.gamma, gamma),
        engine=fit.engine,
        scale_inputs=rescales,
        scale_values=rescales and not config.net.paper,  # a sigmoid has a range of its own
        value_range=_given(fit.value_range, recipe.value_range),
        slack=SLACK if isinstance(fit.slack, str) else _given(fit.slack, math.inf),
        average=average,
        anneal_steps=_given(fit.anneal_steps, recipe.anneal_steps) or math.inf,
        # Undoing it takes the best allowed value, and `Policy.q_values` is given no mask.
        advantage=0.0 if facts.has_action_mask or facts.is_continuous else fit.advantage,
        n_step=_given(fit.n_step, recipe.log_n_step if facts.has_log else recipe.n_step),
        n_step_from=_given(
            fit.n_step_from, 0 if facts.has_log or fit.n_step else recipe.n_step_from
        ),
        hint_rows=fit.hint_rows,
        cuda_graph=fit.cuda_graph,
        new_network_for_each_target=config.net.paper,
        averaged_target=fit.target == "average" and average > 0 and not config.net.paper,
        pull=recipe.pull if config.data.support else 0.0,
        cut_returns=fit.cut_returns,
        recency=_given(fit.recency, 1.0 if facts.has_log else recipe.recency),
        actor_rate=_given(fit.actor_rate, recipe.actor_rate),
        target_noise=_given(fit.target_noise, recipe.target_noise),
        huber=_given(fit.huber, recipe.huber if fit.scale else 0.0),
        batch_share=_given(fit.batch_share, recipe.batch_share if grows else 1.0),
        precision=fit.precision,
    )


def _batch_size(config: Config, recipe: Recipe) -> int:
    if not isinstance(config.fit.batch_size, str):
        return _given(config.fit.batch_size, WHOLE_BUFFER)
    # Rprop reads only the gradient's signs, and in a small minibatch those are noise.
    if config.optimizer.name == "rprop":
        return 2048
    return recipe.batch_size


def _eval(config: Config, facts: Facts, stop: StopSettings, steps: int) -> EvalSettings:
    every: int | Auto = "auto"
    if config.eval.every is not None:
        every = config.eval.every
    elif facts.horizon and config.plant.margin is not None:
        every = PLANT_CHECK_EVERY
    elif facts.is_continuous and not steps:
        # An estimate is too rough to choose among an actor's policies, so the last one stands.
        every = 10 if facts.has_env else 0
    elif not steps:
        every = 1 if facts.has_env else 10  # an estimate takes a fit of its own
    shortest, cap = EPISODE_CAPS
    if steps and stop.threshold == math.inf:  # a threshold may take a long episode to reach
        cap = int(min(max(stop.iterations * steps / 10, shortest), cap))
    max_steps = facts.time_limit or _given(config.eval.max_steps, cap)
    # Patience compares one check with the next, so those must be alike.
    adapts = (
        every == "auto"
        and config.eval.episodes == EvalConfig().episodes
        and not config.stop.patience
    )
    return EvalSettings(every, config.eval.episodes, adapts, max_steps)


def _stop(config: Config, facts: Facts, steps_per_iteration: int, recipe: Recipe) -> StopSettings:
    stop = config.stop
    iterations = stop.iterations or math.inf
    steps = stop.steps
    if steps_per_iteration and not (stop.iterations or stop.minutes):
        steps = _given(steps, recipe.online_steps)
    if steps and steps_per_iteration:
        iterations = min(iterations, math.ceil(steps / steps_per_iteration))
    if not (steps_per_iteration or stop.iterations or stop.minutes):
        iterations = recipe.offline_iterations
    return StopSettings(
        iterations=iterations,
        steps=steps or 0,
        seconds=60 * (stop.minutes or math.inf),
        solved=stop.solved,
        threshold=_given(stop.reward, _given(facts.threshold, math.inf)),
        is_own_threshold=stop.reward is None,
        patience=stop.patience or math.inf,
    )
