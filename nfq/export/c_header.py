"""A policy as one C99 header that includes nothing and allocates nothing."""

from string import Template

import numpy as np

from nfq.base.errors import InputError
from nfq.export.c_plant import plant_parts
from nfq.export.c_text import literal, table
from nfq.methods.q_learning import gap_scale
from nfq.networks.arrays import NORM_EPSILON, TANH_FIT, TANH_LIMIT
from nfq.networks.dense import DenseLayer
from nfq.networks.network import Network, Params
from nfq.policy.guard import Guard
from nfq.policy.plant.policy import PlantPolicy
from nfq.policy.policy import Policy
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated

_ACTIVATIONS = {None: 0, "relu": 1, "tanh": 2, "sigmoid": 3}

_HEADER = Template("""\
/* A policy exported by nfq.
 *
$usage */
#ifndef ${P}_POLICY_H
#define ${P}_POLICY_H

#define ${P}_INPUTS $inputs
#define ${P}_$outputs

$tables
/* Whether none is NaN or infinite. -ffast-math would remove this test. */
static inline int ${p}_are_numbers(const float *x, int n) {
    for (int i = 0; i < n; i++)
        if (!(x[i] - x[i] == 0)) return 0;
    return 1;
}

static inline float ${p}_tanh(float x) {
    x = x > $limit ? $limit : x < -$limit ? -$limit : x;
    float s = x * x, above = 0, below = 0;
    for (int i = 0; i < 5; i++) {
        above = above * s + ${p}_tanh_fit[i];
        below = below * s + ${p}_tanh_fit[5 + i];
    }
    return x * above / below;
}

/* Gives n values mean 0 and variance 1. The root is by Newton's rule, to spare math.h. */
static inline void ${p}_normalise(float *x, int n) {
    float mean = 0, variance = $epsilon, gain = 1;
    for (int i = 0; i < n; i++) mean += x[i] / n;
    for (int i = 0; i < n; i++) variance += (x[i] - mean) * (x[i] - mean) / n;
    for (int i = 0; i < 64 && variance * gain * gain > 2; i++) gain *= 0.5f;
    for (int i = 0; i < 64 && variance * gain * gain < 0.5f; i++) gain *= 2;
    for (int i = 0; i < 5; i++) gain *= 1.5f - 0.5f * variance * gain * gain;
    for (int i = 0; i < n; i++) x[i] = (x[i] - mean) * gain;
}

/* w holds each unit's weights, then its bias. The units are normalised in `groups` equal runs.
 * kind: 0 linear, 1 ReLU, 2 tanh, 3 sigmoid. */
static inline void ${p}_dense(const float *w, int ins, int outs, int groups, int kind,
                              const float *x, float *y) {
    for (int o = 0; o < outs; o++, w += ins + 1) {
        y[o] = w[ins];
        for (int i = 0; i < ins; i++) y[o] += w[i] * x[i];
    }
    for (int g = 0; g < groups; g++) ${p}_normalise(y + g * (outs / groups), outs / groups);
    for (int o = 0; o < outs; o++) {
        if (kind == 1 && y[o] < 0) y[o] = 0;
        if (kind == 2) y[o] = ${p}_tanh(y[o]);
        if (kind == 3) y[o] = 0.5f + 0.5f * ${p}_tanh(0.5f * y[o]);
    }
}

$networks
$functions
#endif
""")

_CHOICE_USAGE = Template("""\
 *   ${p}_act(obs)           the action, from ${p}_actions
 *   ${p}_action_index(obs)  its place there, or -1 if an input is not a number
 *   ${p}_q_values(obs, q)   each action's discounted return
 *
 * obs holds ${P}_INPUTS floats, in the order of ${p}_input_names.
""")

_CHOICE = Template("""\
/* Fills q with the network's own outputs, and returns the place of the best allowed one. */
static inline int ${p}_choose(const float *obs, float *q) {
    int best = -1;
    ${p}_network(obs, q);
$guard    for (int a = 0; a < ${P}_ACTIONS; a++)
        if (${allowed}(best < 0 || q[a] > q[best])) best = a;
    return best;
}

static inline void ${p}_q_values(const float *obs, float *q) {
    float best = q[${p}_choose(obs, q)], value = $offset + $scale * best;
    value = value < $low ? $low : value > $high ? $high : value;
    for (int a = 0; a < ${P}_ACTIONS; a++) q[a] = value + $gap_scale * (q[a] - best);
}

static inline int ${p}_action_index(const float *obs) {
    float q[${P}_ACTIONS];
    return ${p}_are_numbers(obs, ${P}_INPUTS) ? ${p}_choose(obs, q) : -1;
}

static inline ${action_type}${p}_act(const float *obs) {
    float q[${P}_ACTIONS];
    return ${p}_actions[${p}_choose(obs, q)];
}
""")

_ACTUATORS_USAGE = Template("""\
 *   ${p}_act(obs, action)  fills ${P}_ACTUATORS floats, in the order of ${p}_actuator_names
 *
 * obs holds ${P}_INPUTS floats, in the order of ${p}_input_names. ${p}_act returns 0, or -1 if one
 * of them is not a number.
""")

_ACTUATORS = Template("""\
static inline int ${p}_act(const float *obs, float *action) {
    ${p}_network(obs, action);
    for (int a = 0; a < ${P}_ACTUATORS; a++) {
        float x = ${p}_middle[a] + ${p}_half_range[a] * action[a];
        x = x > ${p}_high[a] ? ${p}_high[a] : x > ${p}_low[a] ? x : ${p}_low[a];
        action[a] = $rounded;
    }
    return ${p}_are_numbers(obs, ${P}_INPUTS) ? 0 : -1;
}
""")

_GUARD = Template("""\
    float chance[${P}_ACTIONS]; /* the training log's support for each action; little bars it */
    ${p}_guard(obs, chance);
    float most = chance[0];
    for (int a = 1; a < ${P}_ACTIONS; a++) most = chance[a] > most ? chance[a] : most;
    float least = most < 0 ? most : $support * most;
    least = least > $enough ? $enough : least;
""")


def _network(prefix: str, name: str, network: Network, params: Params) -> str:
    layers = [x for x in network.plain_layers(params.weights[0]) if isinstance(x, DenseLayer)]
    name = f"{prefix}_{name}"
    text = table(f"const float {name}_mean[]", params.obs_mean[0].tolist())
    text += table(f"const float {name}_gain[]", params.obs_gain[0].tolist())
    calls = ""
    for depth, (matrix, bias, activation, groups) in enumerate(layers):
        text += table(f"const float {name}_{depth}[]", np.c_[matrix, bias].ravel().tolist())
        target = "out" if depth == len(layers) - 1 else f"x[{(depth + 1) % 2}]"
        shape = f"{matrix.shape[1]}, {matrix.shape[0]}, {groups}, {_ACTIVATIONS[activation]}"
        calls += f"    {prefix}_dense({name}_{depth}, {shape}, x[{depth % 2}], {target});\n"
    return (
        f"{text}\nstatic inline void {name}(const float *obs, float *out) {{\n"
        f"    float x[2][{max(layer.matrix.shape[1] for layer in layers)}];\n"
        f"    for (int i = 0; i < {params.obs_mean.shape[1]}; i++)\n"
        f"        x[0][i] = (obs[i] - {name}_mean[i]) * {name}_gain[i];\n{calls}}}\n"
    )


def to_c(policy: Policy, prefix: str = "nfq") -> str:
    if not policy.network.dense_parts():
        raise InputError(
            "C export takes dense networks only, and this policy has net=cnn or a net.module. "
            "Export it as ONNX, with --out FILE.onnx."
        )
    names = {"p": prefix, "P": prefix.upper()}
    head, guard = policy.spaces.head, policy.guard
    if isinstance(policy, PlantPolicy):
        parts = plant_parts(policy.controller, policy.verdict, names)
    elif isinstance(head, Continuous):
        parts = _actuators(head, names)
    else:
        parts = _choice(policy, head, names)
    parts["tables"] += table(
        f"const char *const {prefix}_input_names[]", policy.spaces.feature_names()
    )
    parts["tables"] += table(f"const float {prefix}_tanh_fit[]", [*TANH_FIT[0], *TANH_FIT[1]])
    networks = [_network(prefix, "network", policy.network, policy.params)]
    if guard:
        networks.append(_network(prefix, "guard", guard.network, guard.params))
    return _HEADER.substitute(
        names | parts,
        inputs=policy.spaces.features,
        epsilon=literal(NORM_EPSILON),
        limit=literal(TANH_LIMIT),
        networks="\n".join(networks),
    )


def _actuators(head: Continuous, names: dict[str, str]) -> dict[str, str]:
    low, high = head.float32_bounds()
    tables = table(f"const char *const {names['p']}_actuator_names[]", head.names)
    columns = {"low": low, "high": high, "middle": head.middle, "half_range": head.half_range}
    for name, values in columns.items():
        tables += table(f"const float {names['p']}_{name}[]", values.tolist())
    rounded = "(float)(long)(x < 0 ? x - 0.5f : x + 0.5f)" if head.is_whole else "x"
    return {
        "usage": _ACTUATORS_USAGE.substitute(names),
        "outputs": f"ACTUATORS {head.width}",
        "tables": tables,
        "functions": _ACTUATORS.substitute(names, rounded=rounded),
    }


def _guard(guard: Guard, names: dict[str, str]) -> str:
    support, enough = literal(float(guard.support)), literal(float(guard.enough))
    return _GUARD.substitute(names, support=support, enough=enough)


def _choice(policy: Policy, head: Enumerated, names: dict[str, str]) -> dict[str, str]:
    actions, guard = np.array(head.actions), policy.guard
    kind = {"U": "char *const", "f": "float"}.get(actions.dtype.kind, "long")
    action_type = "const char *" if actions.dtype.kind == "U" else f"{kind} "
    shape = "[]"
    if actions.ndim > 1:
        actions = actions.reshape(len(actions), -1)
        action_type, shape = f"const {kind} *", f"[][{actions.shape[1]}]"
    low, high = policy.params.value_bounds[0].clip(-3e38, 3e38)  # infinity would need math.h
    functions = _CHOICE.substitute(
        names,
        offset=literal(policy.params.value_offset[0]),
        scale=literal(policy.params.value_scale[0]),
        low=literal(low),
        high=literal(high),
        gap_scale=literal(float(gap_scale(policy.params, policy.method.advantage))),
        guard=_guard(guard, names) if guard else "",
        allowed="!(chance[a] < least) && " if guard else "",
        action_type=action_type,
    )
    return {
        "usage": _CHOICE_USAGE.substitute(names),
        "outputs": f"ACTIONS {head.width}",
        "tables": table(f"const {kind} {names['p']}_actions{shape}", actions.tolist()),
        "functions": functions,
    }
