"""Makes a task's environment once, to describe it."""

import inspect
import math
import numbers

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from nfq.base.errors import InputError, explain
from nfq.config import EnvConfig
from nfq.envs import statistics
from nfq.envs.action_spaces import Asked, action_space, describe_actions, grid_levels, with_mask
from nfq.envs.base import EnvFn, Task
from nfq.envs.compiled_env import CompiledEnv, EnvDynamics
from nfq.envs.describe import Images, describe
from nfq.envs.dynamics import Dynamics
from nfq.envs.global_random import GlobalRandom, keeping_callers_state
from nfq.envs.goals import GoalsError, find_goals
from nfq.envs.instance import close_env
from nfq.envs.making import env_maker
from nfq.envs.nesting import wrappers
from nfq.envs.registered import PaperEnv
from nfq.envs.returned import Returned, read_reset
from nfq.spaces.continuous import Continuous
from nfq.spaces.factored import Factored
from nfq.spaces.images import ImageSpaces
from nfq.spaces.observations import Spaces

# The classes of envs/classic.py. By entry point, so that an id registered anew is never mistaken.
COPIES = {
    "gymnasium.envs.classic_control.cartpole:CartPoleEnv": "CartPole",
    "gymnasium.envs.classic_control.mountain_car:MountainCarEnv": "MountainCar",
    "gymnasium.envs.classic_control.acrobot:AcrobotEnv": "Acrobot",
    "gymnasium.envs.classic_control.pendulum:PendulumEnv": "Pendulum",
}
FLOATS = "float32", "float64"


def load_task(
    config: EnvConfig,
    env_fn: EnvFn | None = None,
    actions: str = "auto",
    images: Images = "never",
    needs_list: bool = False,
) -> Task:
    """The last three are as in `Asked` and `describe`."""
    name = config.id if env_fn is None else "from env_fn"
    try:
        make = env_maker(config, env_fn)
        with keeping_callers_state(), GlobalRandom(0):
            env = make()
            try:
                if not config.running_statistics:
                    statistics.refuse_running(env)
                is_plain = env_fn is None and not config.wrappers
                task = _examine(env, make, config, is_plain, Asked(actions, needs_list), images)
            finally:
                close_env(env)
            if env_fn and not config.single:
                _check_is_new(make, env)
        return task
    except InputError:
        raise
    except (gym.error.Error, ImportError) as error:
        fix = "For your own environment, write env.id=my_module:MyEnv-v0."
        fix = "" if isinstance(error, gym.error.DependencyNotInstalled) else f"\n{fix}"
        raise InputError(f"Cannot make the environment {name}: {error}{fix}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot make the environment {name}: {explain(error):.600}") from error


def _examine(
    env: gym.Env, make: EnvFn, config: EnvConfig, is_plain: bool, asked: Asked, images: Images
) -> Task:
    """`is_plain`: it is just as it was registered."""
    first = _first_reset(env)
    info = first.info
    if config.lives and not isinstance(info.get(config.lives), numbers.Real):
        raise InputError(
            f"env.lives={config.lives} must name a number in the info of the environment's reset, "
            f"which is {info!r:.200}. Set env.lives=null if it counts no lives."
        )
    has_mask = "action_mask" in info
    mask_method = None
    if not has_mask and config.mask_method and _gives_mask(env, config.mask_method):
        has_mask, mask_method = True, config.mask_method
    mask = env.get_wrapper_attr(mask_method)() if mask_method else info.get("action_mask")
    levels = grid_levels(action_space(env), config.levels, mask)
    head = describe_actions(action_space(env), levels, asked)
    if has_mask and isinstance(head, Continuous):
        raise InputError("An action_mask needs discrete actions. Set actions=discrete.")
    if has_mask and isinstance(head, Factored):
        head = with_mask(head, asked, mask)
    spaces = describe(env.observation_space, head, config.history, images, _is_stacked(env))
    goals, notes = None, statistics.notes(env)
    try:
        goals = find_goals(env, spaces, first.obs)
    except GoalsError as error:
        notes.append(f"There is no hindsight replay: {error}.")
    spec = env.spec or env.unwrapped.spec
    threshold = _threshold(spec) if spec else None
    is_bare = is_plain and spec is not None and not spec.additional_wrappers
    return Task(
        make,
        spaces,
        mask_width=spaces.head.width if has_mask else 0,
        mask_method=mask_method,
        threshold=threshold,
        time_limit=env.spec.max_episode_steps if env.spec else None,
        may_reshape_reward=threshold is not None and not is_plain,
        is_builtin=is_bare and type(env.unwrapped).__module__.startswith("gymnasium."),
        dynamics=_dynamics(env, spaces, is_bare) if config.native and not has_mask else None,
        lives=config.lives,
        levels=int(levels),
        goals=goals,
        notes=notes,
    )


def _is_stacked(env: gym.Env) -> bool:
    stack = gym.wrappers.FrameStackObservation
    return any(
        isinstance(wrapper, stack) and wrapper.observation_space == env.observation_space
        for wrapper in wrappers(env)
    )


def _gives_mask(env: gym.Env, method: str) -> bool:
    """Not if a wrapper above the method has other actions."""
    layer = env
    while not hasattr(layer, method) and isinstance(layer, gym.Wrapper):
        layer = layer.env
    return callable(getattr(layer, method, None)) and layer.action_space == env.action_space


def _threshold(spec: EnvSpec) -> float | None:
    if spec.reward_threshold is None:
        return None
    # Where steps have a cost, a shorter time limit than the registered one would pass by itself.
    usual_limit = gym.registry.get(spec.id, spec).max_episode_steps or math.inf
    if spec.reward_threshold < 0 and (spec.max_episode_steps or math.inf) < usual_limit < math.inf:
        return None
    return float(spec.reward_threshold)


def _first_reset(env: gym.Env) -> Returned:
    try:
        return read_reset(env.reset(seed=0))
    except TypeError:
        if {"seed", "options"} <= set(inspect.signature(env.unwrapped.reset).parameters):
            raise
        raise InputError(
            "The environment's reset must take a seed and options. Write it as "
            "reset(self, *, seed=None, options=None), call super().reset(seed=seed) in it, and "
            "return (observation, info)."
        ) from None


def _dynamics(env: gym.Env, spaces: Spaces, is_bare: bool) -> Dynamics | None:
    """The step function of an environment that nothing has wrapped or changed."""
    inner, head = env.unwrapped, spaces.head
    if isinstance(head, Factored) or (isinstance(head, Continuous) and head.form):
        return None
    if isinstance(inner, CompiledEnv):
        return EnvDynamics(inner) if _is_only_its_function(env, spaces) else None
    if not (is_bare and env.spec):
        return None
    if isinstance(inner, PaperEnv):
        return inner.dynamics
    if env.spec.entry_point in COPIES and not env.spec.kwargs:
        from nfq.envs import classic

        return getattr(classic, COPIES[str(env.spec.entry_point)])()
    return None


def _is_only_its_function(env: gym.Env, spaces: Spaces) -> bool:
    usual = [gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker]
    known: list[type] = [*usual, gym.wrappers.TimeLimit] if env.spec else [*usual]
    while isinstance(env, gym.Wrapper):
        if type(env) not in known:
            return False
        env = env.env
    has_own_methods = (type(env).step, type(env).reset) != (CompiledEnv.step, CompiledEnv.reset)
    rounds = str(env.observation_space.dtype) not in FLOATS or isinstance(spaces, ImageSpaces)
    if isinstance(spaces.head, Continuous):
        rounds |= spaces.head.dtype not in FLOATS
    return not (has_own_methods or rounds)


def _check_is_new(make: EnvFn, first: gym.Env) -> None:
    close_env(second := make())
    if second.unwrapped is first.unwrapped:
        raise InputError(
            "env_fn returned the same environment twice. Several run side by side, so each call "
            "must make a new one. If only one may be open at a time, also set env.single=true."
        )
