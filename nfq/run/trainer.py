"""The loop as users make it: from a config, whose environment, log and first policy it loads."""

from nfq.config import Config
from nfq.config.resolve import Facts, fill_in, prepare, resolve
from nfq.data import read_log
from nfq.envs.task import EnvFn, load_task
from nfq.run.folder import load_policy
from nfq.training.loop import Loop
from nfq.training.problem import Problem


class Trainer(Loop):
    """It writes no files and prints nothing."""

    def __init__(
        self,
        config: Config,
        env_fn: EnvFn | None = None,
        dataset: object = None,
        *,
        _restoring: bool = False,  # a checkpoint will follow, so init_from need not exist
    ) -> None:
        config = prepare(config, has_env_fn=env_fn is not None, has_dataset=dataset is not None)
        task = load_task(config.env, env_fn) if env_fn or config.env.id else None
        source = config.data.path if dataset is None else dataset
        log = None if source is None else read_log(source, config.data)
        start = load_policy(config.init_from) if config.init_from and not _restoring else None

        facts = Facts(has_log=log is not None)
        if task:
            facts = Facts(True, facts.has_log, task.mask_width > 0, task.threshold, task.time_limit)
        settings = resolve(config, facts)
        self.config = fill_in(config, settings)
        super().__init__(settings, Problem(settings, task, log), start)
