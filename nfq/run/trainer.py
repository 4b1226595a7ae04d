"""The loop as users make it: from a config, whose environment, log and first policy it loads."""

from collections.abc import Callable

import numpy as np

from nfq.base.errors import InputError
from nfq.config import Config, NetConfig
from nfq.config.prepare import evaluation_env, prepare
from nfq.config.resolve import Facts, fill_in, resolve
from nfq.config.schema import EvalEnvConfig
from nfq.data import read_log
from nfq.envs.describe import Images
from nfq.envs.loading import load_task
from nfq.envs.task import EnvFn, Task
from nfq.methods.actor_critic import ActorCritic
from nfq.networks.build import acting_part, dense_part, is_module
from nfq.networks.convolutional import Convolutional
from nfq.policy.plant.controller import Controller
from nfq.policy.plant.regulator import Regulator
from nfq.policy.policy import Policy
from nfq.run.folder import load_policy
from nfq.spaces.continuous import Continuous
from nfq.spaces.images import ImageSpaces
from nfq.training.loop import Loop, Record
from nfq.training.problem import Problem, Sources


class Trainer(Loop):
    """It writes no files and prints nothing."""

    def __init__(
        self,
        config: Config,
        env_fn: EnvFn | None = None,
        dataset: object = None,
        *,
        _restoring: bool = False,  # a checkpoint will follow, so init_from need not exist
        _controller: Controller | None = None,  # a plant's, from that checkpoint
        _say: Callable[[str], None] = lambda _: (
            None
        ),  # for what takes long before the first iteration
    ) -> None:
        config = prepare(config, has_env_fn=env_fn is not None, has_dataset=dataset is not None)
        start = None if _restoring else _start(config)
        source = config.data.path if dataset is None else dataset
        if source is not None and config.net.conv and not config.net.module:
            raise InputError("net=cnn takes images from an environment, and cannot use a log.")
        if config.plant.track:
            from nfq.run.plant_runs import plant_sources  # it imports Numba

            sources, start = plant_sources(config, source, start, _controller, _say)
        else:
            sources = _sources(config, source, env_fn, start)
        facts = _facts(sources)
        settings = resolve(config, facts)
        self.config = fill_in(config, settings, facts)
        super().__init__(settings, Problem(settings, sources), start)
        if isinstance(part := acting_part(self.network), Convolutional):
            self.config.net.conv = list(map(list, part.layers))
        self.could_be_continuous = config.actions == "auto" and self.spaces.head.is_discretised

    def finish(self) -> list[Record]:
        records, plant = super().finish(), self.problem.plant
        if plant and isinstance(plant.controller, Regulator):
            from nfq.run.plant_runs import keep_law_unless_beaten

            with self._at_work():
                keep_law_unless_beaten(self)
        return records


def _sources(config: Config, source: object, env_fn: EnvFn | None, start: Policy | None) -> Sources:
    actions = config.actions
    if actions == "auto" and start and isinstance(start.spaces.head, Continuous):
        actions = "continuous"
    log = None if source is None else read_log(source, config.data, actions)
    if log and log.actuators:
        actions = "continuous"
    task, eval_task = _load_tasks(config, env_fn, actions, _images(config.net, log is not None))
    if log and not log.actuators and task and isinstance(task.spaces.head, Continuous):
        raise InputError(
            "The log's actions are classes. Set actions=continuous to read them as amounts."
        )
    return Sources(task, eval_task, log, None)


def _facts(sources: Sources) -> Facts:
    task, eval_task, log, plant = sources
    has_actuators = bool(task and isinstance(task.spaces.head, Continuous))
    return Facts(
        has_env=task is not None,
        has_log=log is not None,
        has_action_mask=bool(task and task.mask_width) or bool(log and log.masks),
        is_continuous=has_actuators or bool(log and log.actuators),
        is_sparse=bool(log and len(np.unique(log.reward[~log.terminated])) <= 1),
        threshold=eval_task.threshold if eval_task else None,
        time_limit=eval_task.time_limit if eval_task else None,
        is_image=bool(task and isinstance(task.spaces, ImageSpaces)),
        pairs=task.spaces.features * task.spaces.head.width if task else 0,
        horizon=plant.horizon if plant else None,
    )


def _load_tasks(
    config: Config, env_fn: EnvFn | None, actions: str, images: Images
) -> tuple[Task | None, Task | None]:
    """For training and for evaluation. Most often they are one object."""
    has_env = env_fn is not None or config.env.id is not None
    task = load_task(config.env, env_fn, actions, images) if has_env else None
    eval_env = evaluation_env(config)
    if config.eval.env == EvalEnvConfig():
        return task, task
    if config.eval.env.id is None and not has_env:
        raise InputError("eval.env has no environment to change. Set eval.env.id or env.id.")
    if config.eval.env.id is None and env_fn and config.eval.env.kwargs:
        raise InputError("eval.env.kwargs cannot reach an env_fn. Set eval.env.id too.")
    eval_task = load_task(eval_env, None if config.eval.env.id else env_fn, actions, images)
    return task or eval_task, eval_task


def _images(net: NetConfig, has_log: bool) -> Images:
    if net.module:
        return "never" if has_log else "if_it_is_one"
    return "always" if net.conv else "never"


def _start(config: Config) -> Policy | None:
    """The policy of init_from. What the config leaves open of the network then follows it."""
    if not config.init_from:
        return None
    policy, net = load_policy(config.init_from, module=config.net.module), config.net
    part = acting_part(policy.network)
    theirs: dict[str, object] = {}
    if isinstance(part, Convolutional):
        theirs = {"conv": list(map(list, part.layers)), "shrink": part.dense.shrink}
        part = part.dense
    if is_module(part):
        theirs = {"shrink": part.shrink}
        part = policy.network.critic if isinstance(policy.network, ActorCritic) else part
    if not is_module(part):
        dense = dense_part(part)
        theirs["hidden"] = list(dense.hidden)
        theirs |= {"activation": dense.activation, "layer_norm": dense.layer_norm}
    for key, value in theirs.items():
        if getattr(net, key) is None:
            setattr(net, key, value)
    return policy
