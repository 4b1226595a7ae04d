"""The loop as users make it: from a config, whose source and first policy it loads."""

from pathlib import Path

from nfq.config import Config
from nfq.config.prepare import prepare
from nfq.envs.base import EnvFn
from nfq.networks.module_source import ModuleLayer, Trust
from nfq.policy.file import read_policy
from nfq.policy.policy import Policy
from nfq.run import folder
from nfq.sources.simulator.source import SimulatorSource
from nfq.training.loop import Loop
from nfq.training.source import Source


class Trainer(Loop):
    """Runs the loop for a config, one iteration at a time. It writes and prints nothing."""

    def __init__(
        self,
        config: Config,
        env_fn: EnvFn | None = None,
        dataset: object = None,
        *,
        _checkpoint: Path | None = None,  # that will be restored, so init_from need not exist
        _verbose: bool = False,  # about what takes long before the first iteration
    ) -> None:
        config = prepare(config, has_env_fn=env_fn is not None, has_dataset=dataset is not None)
        start = None if _checkpoint else _start(config)
        logs = config.data.path if dataset is None else dataset
        source: Source
        if logs is None:
            source = SimulatorSource.load(config, env_fn, start)
        elif config.plant.track:
            from nfq.sources.plant.source import load_plant

            source = load_plant(config, logs, start, _checkpoint, _verbose)
        else:
            from nfq.sources.log.source import load_log

            source = load_log(config, logs, env_fn, start, _checkpoint)
        super().__init__(source)

        network = self.fitter.network
        self.config.net.conv = network.net_keys().get("conv", self.config.net.conv)  # as a list
        first_layer = config.net.module and network.plain_layers(self.progress.last.weights[0])[0]
        if isinstance(first_layer, ModuleLayer) and first_layer.has_dropout:
            self.notes.append("The module runs in eval mode, so its dropout does nothing.")
        self.could_be_continuous = config.actions == "auto" and self.spaces.head.is_discretised


def _start(config: Config) -> Policy | None:
    """The policy of init_from. What the config leaves open of the network then follows it."""
    if not config.init_from:
        return None
    trust = Trust(module=config.net.module, method=config.fit.method)
    policy = read_policy(folder.policy_path(config.init_from), trust)
    for key, value in policy.network.net_keys().items():
        given = getattr(config.net, key)
        is_rule_for_layers = key == "conv" and isinstance(given, str)
        if given is None or is_rule_for_layers:
            setattr(config.net, key, value)
    return policy
