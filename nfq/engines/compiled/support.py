"""What the kernels can train. Whatever is not named here goes to the torch engines."""

import dataclasses

from nfq.config import Settings
from nfq.methods.actor_critic import ActorCritic
from nfq.networks.convolutional import Convolutional
from nfq.networks.dense import ActionAsInput, Dense
from nfq.networks.network import Network

ACTIVATIONS = ("relu", "tanh", "sigmoid")
OPTIMIZERS = ("adam", "rmsprop", "rprop", "sgd")
# The fields of FitSettings that the kernels follow, or that take effect before an engine runs.
FIT_OPTIONS = {
    *("k", "steps_per_target", "batch_size", "slack", "average", "anneal_steps", "advantage"),
    *("gamma", "engine", "scale_inputs", "scale_values", "value_range", "n_step", "hint_rows"),
    *("cuda_graph", "new_network_for_each_target", "averaged_target", "batch_share", "cut_returns"),
    *("recency", "huber", "actor_rate", "target_noise", "pull", "n_step_from", "precision"),
}


def supports(settings: Settings, network: Network) -> bool:
    fit = settings.fit
    if any(field.name not in FIT_OPTIONS for field in dataclasses.fields(fit)):
        return False
    if settings.optimizer.name not in OPTIMIZERS or fit.precision != "float32":
        return False
    if type(network) in (Dense, Convolutional) and fit.new_network_for_each_target:
        return False
    if type(network) is Convolutional:
        return network.dense.activation == "relu"
    if type(network) is ActionAsInput:
        compares_actions = network.shrink != 1 or fit.advantage > 0  # a pattern holds only one
        if compares_actions or fit.averaged_target:
            return False
    return can_act(network)


def can_act(network: Network) -> bool:
    """By exact types, since a subclass has arithmetic of its own."""
    if type(network) is ActorCritic:
        network = network.actor
    elif type(network) is ActionAsInput:
        network = network.body
    return type(network) is Dense and network.activation in ACTIVATIONS
