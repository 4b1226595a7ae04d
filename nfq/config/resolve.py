"""From what was asked to what is run, once the task and the log are loaded."""

import math
from dataclasses import dataclass

from nfq.base.errors import InputError
from nfq.config import recipes
from nfq.config.keys import declared, flatten, replace
from nfq.config.prepare import does_collect
from nfq.config.recipes import Recipe
from nfq.config.schema import RING_STEPS, Config
from nfq.config.section import Usual

LEARNING_RATES = {"rmsprop": 1e-3, "rprop": 1e-2, "sgd": 0.25}
UNSCALED_SGD_LR = 1e-3
RPROP_BATCH = 2048  # it reads only the gradient's signs, and in a small minibatch those are noise
SLACK = 0.1
# An actor that leads from the start often settles on the first gait that it finds.
RANDOM_STEPS_PER_PAIR, MOST_RANDOM_STEPS = 50, 5000
PLANT_HORIZONS = 1.5  # of plant.horizon, over which rewards count
PLANT_CHECK_EVERY = 6  # iterations
MOST_COUNTED_ACTIONS = 256  # each cell has a count for each
EPISODE_CAPS = (1000, 10_000)
HINDSIGHT = 0.8  # four copies of each step, as its authors advise
USUAL_GOAL_STEPS, SHORTEST_GOAL_HORIZON = 100, 10
LONG_MEMORY = 25  # iterations' steps in a buffer, beside which the newest can wait
NO_GOALS = "it needs achieved_goal and desired_goal, and a compute_reward that takes an empty info"


@dataclass(frozen=True)
class Facts:
    """What the defaults depend on, beside the config."""

    has_env: bool = False
    has_log: bool = False
    has_action_mask: bool = False
    actions: str = "discrete"  # the head's kind
    only_fails: bool = False  # the log's steps all pay the same, and each ending is a failure
    threshold: float | None = None
    time_limit: int | None = None
    is_image: bool = False
    has_readings: bool = False  # beside the images
    pairs: int = 0  # of a feature and an actuator, or a listed action
    listed_actions: int = 0
    horizon: int | None = None  # set for a plant, whose model is the environment
    levels: int | None = None  # the default of env.levels for this task
    has_goals: bool = False
    steps_in_python: bool = False  # one environment after another

    @property
    def is_continuous(self) -> bool:
        return self.actions == "continuous"


def resolve(config: Config, facts: Facts) -> Config:
    """The config that is run and saved. It means the same whatever the defaults later become."""
    collects = does_collect(config, facts.has_log)
    given = {key: x for key, x in flatten(config.to_dict()).items() if x is not None}
    defaults = declared("usual")
    if facts.is_continuous:
        pairs_steps = RANDOM_STEPS_PER_PAIR * facts.pairs
        defaults["collect.random_steps"] = min(pairs_steps, MOST_RANDOM_STEPS)
    defaults |= _recipe(facts, collects)
    if config.net.has_strips and not config.net.module:
        defaults |= recipes.STRIPS
    hindsight = _hindsight(config, facts, config.collect.steps or defaults["collect.steps"])
    if hindsight:
        defaults["fit.gamma"] = min(defaults["fit.gamma"], _goals_gamma(facts.time_limit))
    if facts.levels:
        defaults["env.levels"] = facts.levels
    if not facts.is_continuous:
        _refuse_actors_keys(given, defaults)
    if config.net.paper and facts.actions != "discrete":
        raise InputError("net.paper needs discrete actions. Set actions=discrete.")

    defaults |= _following_optimizer(config, defaults | given)
    defaults |= _following_other_keys(config, facts, defaults | given)
    if not collects:
        defaults["collect.steps"] = 0
        defaults["fit.batch_share"] = 1.0  # small minibatches only spare a buffer that still grows
    if collects or config.stop.minutes:
        del defaults["stop.iterations"]
    if not collects or config.stop.iterations or config.stop.minutes:
        del defaults["stop.steps"]

    chosen = {key: x for key, x in defaults.items() if key not in given}
    is_auto = config.fit.batch_size == "auto"
    chosen["fit.batch_size"] = defaults["fit.batch_size"] if is_auto else config.fit.batch_size
    if config.fit.slack == "auto":
        chosen["fit.slack"] = SLACK
    if facts.has_action_mask or facts.is_continuous:
        # Undoing it takes the best allowed value, and `Policy.q_values` is given no mask.
        chosen["fit.advantage"] = 0.0
    chosen["collect.novelty"] = _novelty(config, facts, collects, hindsight)
    chosen["fit.hindsight"] = hindsight
    chosen["overlap"] = _overlap(config, facts, defaults | given) if collects else "none"
    can_shorten = bool(chosen["collect.novelty"]) and not facts.is_continuous
    if config.fit.shorten is None:
        chosen["fit.shorten"] = can_shorten and "fit.gamma" not in given
    elif config.fit.shorten and not can_shorten:
        raise InputError("fit.shorten needs discrete actions, and the counts of collect.novelty.")
    chosen["actions"] = facts.actions
    chosen["plant.horizon"] = facts.horizon
    config = replace(config, chosen)

    if config.eval.every is None:
        config.eval.every = _check_every(config, facts)
    if facts.has_env and not (facts.time_limit or config.eval.max_steps):
        config.eval.max_steps = _episode_cap(config, facts)
    return config


def _recipe(facts: Facts, collects: bool) -> Recipe:
    if facts.horizon:
        return recipes.PLANT
    if facts.is_continuous:
        if facts.is_image:
            return recipes.CONTINUOUS_PIXELS
        if not collects:
            return recipes.CONTINUOUS_FIXED_BATCH
        return recipes.CONTINUOUS | _arithmetic(facts.pairs)
    if collects and facts.is_image:
        return recipes.PIXELS_AND_READINGS if facts.has_readings else recipes.PIXELS
    if facts.actions == "factored":
        return recipes.FACTORED
    if facts.only_fails and not collects:
        return recipes.SMOOTH
    is_small = collects and not facts.has_log and 0 < facts.pairs <= recipes.FEW_PAIRS
    return recipes.SMALL_DISCRETE if is_small else recipes.DISCRETE


def _arithmetic(pairs: int) -> Recipe:
    if pairs <= recipes.FEW_PAIRS:
        return recipes.LESS_ARITHMETIC
    return recipes.MORE_ARITHMETIC if pairs >= recipes.MANY_PAIRS else {}


def _refuse_actors_keys(given: Recipe, defaults: Recipe) -> None:
    names = "huber", "actor_rate", "target_noise", "actor_noise", "saturation", "pessimism"
    for key in (f"fit.{name}" for name in names):
        if given.get(key, defaults[key]) != defaults[key]:
            raise InputError(f"{key} has an effect only with actions=continuous.")


def _following_optimizer(config: Config, values: Recipe) -> Recipe:
    """The recipes are for Adam."""
    name, defaults = config.optimizer.name, Recipe()
    if name in LEARNING_RATES:
        defaults["optimizer.lr"] = LEARNING_RATES[name]
    if name == "sgd" and config.fit.scale:  # only its step grows with the values
        defaults["optimizer.lr"] /= values["fit.value_range"]
    elif name == "sgd":
        defaults["optimizer.lr"] = UNSCALED_SGD_LR
    if name in ("rprop", "sgd"):  # the amounts suit steps of about lr, and theirs soon shrink
        defaults["optimizer.weight_decay"] = 0.0
    if name == "rprop":
        defaults |= {"fit.batch_size": RPROP_BATCH, "fit.batch_share": 1.0}
    return defaults


def _following_other_keys(config: Config, facts: Facts, values: Recipe) -> Recipe:
    defaults = Recipe()
    # Normalising one or two units leaves nothing but a sign.
    if config.net.paper or min(values["net.hidden"], default=0) <= 2:
        defaults["net.layer_norm"] = False
    if config.fit.batch_size != "auto":
        defaults["fit.batch_share"] = 1.0
    if not config.fit.scale:
        defaults["fit.huber"] = 0.0
    if facts.horizon:
        defaults["fit.gamma"] = 1 - 1 / (PLANT_HORIZONS * facts.horizon)
    if facts.has_log or config.fit.n_step:
        defaults["fit.n_step_from"] = 0
    if facts.has_log:
        defaults["fit.recency"] = 1.0
    sets_shares = not all(isinstance(x, Usual) for x in (config.data.support, config.data.evidence))
    is_own = config.net.module or config.net.paper or config.fit.method
    if sets_shares or is_own or facts.listed_actions > MOST_COUNTED_ACTIONS:
        defaults["data.ensemble"] = 0
    # A log does not say what explored, so longer rows would value the logger. An actor stays near
    # the logger anyway, and rows of one step let its values run off.
    if facts.has_log and not facts.is_continuous:
        defaults["fit.n_step"] = 1
    is_small_and_continuous = facts.is_continuous and facts.pairs <= recipes.FEW_PAIRS
    has_head_start = facts.has_log or config.init_from
    if has_head_start or config.collect.epsilon_steps == 0 or config.env.single:
        defaults["collect.random_steps"] = 0
    elif is_small_and_continuous and values["collect.random_steps"]:
        defaults |= recipes.BOLD_START
    if not isinstance(config.collect.hold, Usual):
        defaults["collect.early_hold"] = 1
    return defaults


def _overlap(config: Config, facts: Facts, values: Recipe) -> str:
    """docs/algorithm.md gives the reasons."""
    if config.overlap != "auto":
        return config.overlap
    if not facts.steps_in_python or facts.is_image or config.env.single:
        return "none"
    capacity = config.buffer.capacity or RING_STEPS
    has_long_memory = capacity >= LONG_MEMORY * values["collect.steps"]
    can_wait = facts.is_continuous and facts.pairs < recipes.MANY_PAIRS and has_long_memory
    return "all" if can_wait else "checks"


def _hindsight(config: Config, facts: Facts, steps: int) -> float:
    """`auto` gives way to the keys that were set. `steps` is collect.steps."""
    share, novelty = config.fit.hindsight, config.collect.novelty
    obstacles = {
        NO_GOALS: not facts.has_goals,
        "it does not work with a log": facts.has_log,
        "fit.gamma must be above 0": not config.fit.gamma,
    }
    found = [name for name, is_there in obstacles.items() if is_there]
    if not isinstance(share, str):
        if share and found:
            raise InputError(f"fit.hindsight cannot be used: {found[0]}.")
        return share
    counts_states = config.fit.shorten or novelty not in ("auto", 0)
    has_room = (config.buffer.capacity or math.inf) >= round(steps / (1 - HINDSIGHT))
    return HINDSIGHT if has_room and not (found or counts_states) else 0.0


def _goals_gamma(time_limit: int | None) -> float:
    """A step nearer to a goal must show beside the cost of never reaching it."""
    return 1 - 1 / max((time_limit or USUAL_GOAL_STEPS) / 2, SHORTEST_GOAL_HORIZON)


def _novelty(config: Config, facts: Facts, collects: bool, hindsight: float) -> float | str:
    obstacles = {
        "images": facts.is_image,
        "a log": facts.has_log or not collects,
        "factored actions": facts.actions == "factored",
        "fit.hindsight": hindsight,
        "fit.hint_rows": config.fit.hint_rows,
        f"over {MOST_COUNTED_ACTIONS} actions": facts.listed_actions > MOST_COUNTED_ACTIONS,
    }
    found = [name for name, is_there in obstacles.items() if is_there]
    if config.collect.novelty != "auto":
        if config.collect.novelty and found:
            raise InputError(f"collect.novelty does not work with {found[0]}. Leave it out.")
        return config.collect.novelty
    # Nothing drives a rig or a trained policy to extremes unasked.
    is_unwanted = config.env.single or config.init_from
    return 0.0 if found or is_unwanted or config.net.paper else "auto"


def _check_every(config: Config, facts: Facts) -> int | None:
    """None: as often as the budget of evaluation steps allows."""
    if facts.horizon and config.plant.margin is not None:
        return PLANT_CHECK_EVERY
    if config.collect.steps:
        return None
    if not facts.has_env:
        # An estimate is too rough to choose among the policies, so the last one stands.
        return 10 if config.stop.patience else 0
    return 10 if facts.is_continuous else 1


def _episode_cap(config: Config, facts: Facts) -> int:
    shortest, longest = EPISODE_CAPS
    has_threshold = config.stop.reward is not None or facts.threshold not in (None, math.inf)
    if has_threshold or not config.collect.steps:  # a threshold may take a long episode to reach
        return longest
    steps = config.most_iterations * config.collect.steps
    return int(min(max(steps / 10, shortest), longest))
