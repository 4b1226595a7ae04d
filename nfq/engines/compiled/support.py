"""What the kernels can train. Whatever is not named here goes to the torch engines.

Methods and networks go by their exact types, since a subclass has arithmetic of its own.
"""

from nfq.config import Config
from nfq.config.keys import declared
from nfq.methods.choice import BUILT_IN
from nfq.methods.method import Method
from nfq.methods.paper import ActionAsInput
from nfq.networks.actor_and_critics import ActorAndCritics
from nfq.networks.autoregressive import Autoregressive
from nfq.networks.convolutional import Convolutional
from nfq.networks.dense import Dense
from nfq.networks.network import Network

ACTIVATIONS = ("relu", "tanh", "sigmoid")
OPTIMIZERS = ("adam", "rmsprop", "rprop", "sgd")
# The keys that the kernels follow, or that take effect before an engine runs. Any other key under
# fit must have the value that it had before it existed.
FIT_KEYS = {
    *("k", "steps_per_target", "batch_size", "slack", "average", "anneal_steps", "advantage"),
    *("gamma", "engine", "scale", "value_range", "n_step", "hint_rows", "cuda_graph", "target"),
    *("batch_share", "cut_returns", "recency", "huber", "actor_rate", "target_noise"),
    *("n_step_from", "method", "shorten", "actor_noise", "saturation", "pessimism"),
    *("sparse_inputs", "hindsight"),
}


def can_train(config: Config, method: Method) -> bool:
    older = declared("older")
    others = (name for name in vars(config.fit) if name not in FIT_KEYS)
    if any(getattr(config.fit, name) != older.get(f"fit.{name}") for name in others):
        return False
    if config.optimizer.name not in OPTIMIZERS or type(method) not in BUILT_IN:
        return False
    network = method.network
    if type(network) is Convolutional:
        return network.dense.activation == "relu"
    if type(network) is ActionAsInput and (network.shrink != 1 or method.advantage):
        return False  # those compare actions, and a pattern holds only one
    return can_act(network)


def can_act(network: Network) -> bool:
    if type(network) is ActorAndCritics:
        network = network.actor
    elif type(network) is ActionAsInput:
        network = network.body
    elif type(network) is Autoregressive:
        network = network.trunk
    return type(network) is Dense and network.activation in ACTIVATIONS
