"""The tasks that a config names, for training and for evaluation."""

import functools
from typing import NamedTuple

from nfq.base.errors import InputError
from nfq.config import Config
from nfq.config.prepare import evaluation_env
from nfq.config.resolve import Facts
from nfq.config.schema import EvalEnvConfig
from nfq.envs.base import EnvFn, Task
from nfq.envs.describe import Images
from nfq.envs.loading import load_task
from nfq.spaces.images import ImageSpaces


class Tasks(NamedTuple):
    """What a run trains in and what it is judged in. Most often they are one object."""

    training: Task
    evaluation: Task

    def facts(self) -> Facts:
        spaces = self.training.spaces
        return Facts(
            has_env=True,
            has_action_mask=self.training.mask_width > 0,
            actions=spaces.head.kind,
            levels=self.training.levels,
            has_goals=self.training.goals is not None,
            steps_in_python=not (self.training.dynamics or self.training.make_batch),
            threshold=self.evaluation.threshold,
            time_limit=self.evaluation.time_limit,
            is_image=isinstance(spaces, ImageSpaces),
            has_readings=isinstance(spaces, ImageSpaces) and spaces.has_readings,
            pairs=spaces.features * spaces.head.width,
            listed_actions=spaces.head.width if spaces.head.kind == "discrete" else 0,
        )


def load_tasks(
    config: Config, env_fn: EnvFn | None, actions: str, images: Images, needs_list: bool
) -> Tasks | None:
    load = functools.partial(load_task, actions=actions, images=images, needs_list=needs_list)
    has_env = env_fn is not None or config.env.id is not None
    task = load(config.env, env_fn) if has_env else None
    eval_env = evaluation_env(config)
    if config.eval.env == EvalEnvConfig():
        return Tasks(task, task) if task else None
    if config.eval.env.id is None and not has_env:
        raise InputError("eval.env has no environment to change. Set eval.env.id or env.id.")
    if config.eval.env.id is None and env_fn and config.eval.env.kwargs:
        raise InputError("eval.env.kwargs cannot reach an env_fn. Set eval.env.id too.")
    eval_task = load(eval_env, None if config.eval.env.id else env_fn)
    _check_alike(task or eval_task, eval_task)
    return Tasks(task or eval_task, eval_task)


def _check_alike(task: Task, eval_task: Task) -> None:
    mine, theirs = task.spaces, eval_task.spaces
    is_image = isinstance(mine, ImageSpaces) or isinstance(theirs, ImageSpaces)
    pairs = {
        "observation columns": (mine.columns, theirs.columns),
        "observation labels": (mine.categories, theirs.categories),
        "observation shape": (mine.shape, theirs.shape) if is_image else ((), ()),
        "actions": (mine.head, theirs.head),
    }
    for name, (trained, evaluated) in pairs.items():
        if trained != evaluated:
            raise InputError(
                f"eval.env has the {name} {evaluated!r:.200}, but env has {trained!r:.200}. One "
                "policy acts in both, so they must be the same."
            )
