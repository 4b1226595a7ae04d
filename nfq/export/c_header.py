"""A policy as one C99 header that includes nothing and allocates nothing."""

from string import Template

from nfq.base.errors import InputError
from nfq.export.c_continuous import continuous_sections
from nfq.export.c_factored import factored_sections
from nfq.export.c_history import with_history
from nfq.export.c_listed import listed_sections
from nfq.export.c_plant import plant_sections
from nfq.export.c_text import ACTIVATIONS, Sections, literal, table, units_weights
from nfq.networks.arrays import NORM_EPSILON, TANH_FIT, TANH_LIMIT
from nfq.networks.dense import DenseLayer
from nfq.networks.network import Network, Params
from nfq.policy.plant.policy import PlantPolicy
from nfq.policy.policy import Policy
from nfq.spaces.continuous import Continuous
from nfq.spaces.factored import Factored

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

/* kind: 0 linear, 1 ReLU, 2 tanh, 3 sigmoid. */
static inline void ${p}_activate(float *y, int n, int kind) {
    for (int o = 0; o < n; o++) {
        if (kind == 1 && y[o] < 0) y[o] = 0;
        if (kind == 2) y[o] = ${p}_tanh(y[o]);
        if (kind == 3) y[o] = 0.5f + 0.5f * ${p}_tanh(0.5f * y[o]);
    }
}

/* w holds each unit's weights, then its bias. The units are normalised in `groups` equal runs. */
static inline void ${p}_dense(const float *w, int ins, int outs, int groups, int kind,
                              const float *x, float *y) {
    for (int o = 0; o < outs; o++, w += ins + 1) {
        y[o] = w[ins];
        for (int i = 0; i < ins; i++) y[o] += w[i] * x[i];
    }
    for (int g = 0; g < groups; g++) ${p}_normalise(y + g * (outs / groups), outs / groups);
    ${p}_activate(y, outs, kind);
}

$networks
$functions
#endif
""")


def _network(prefix: str, name: str, network: Network, params: Params) -> str:
    layers = [x for x in network.plain_layers(params.weights[0]) if isinstance(x, DenseLayer)]
    name = f"{prefix}_{name}"
    text = table(f"const float {name}_mean[]", params.obs_mean[0].tolist())
    text += table(f"const float {name}_gain[]", params.obs_gain[0].tolist())
    calls = ""
    for depth, (matrix, bias, activation, groups) in enumerate(layers):
        text += table(f"const float {name}_{depth}[]", units_weights(matrix, bias))
        target = "out" if depth == len(layers) - 1 else f"x[{(depth + 1) % 2}]"
        shape = f"{matrix.shape[1]}, {matrix.shape[0]}, {groups}, {ACTIVATIONS[activation]}"
        calls += f"    {prefix}_dense({name}_{depth}, {shape}, x[{depth % 2}], {target});\n"
    return (
        f"{text}\nstatic inline void {name}(const float *obs, float *out) {{\n"
        f"    float x[2][{max(layer.matrix.shape[1] for layer in layers)}];\n"
        f"    for (int i = 0; i < {params.obs_mean.shape[1]}; i++)\n"
        f"        x[0][i] = (obs[i] - {name}_mean[i]) * {name}_gain[i];\n{calls}}}\n"
    )


def to_c(policy: Policy, prefix: str = "nfq") -> str:
    if not isinstance(policy.network.plain_layers(policy.params.weights[0])[0], DenseLayer):
        raise InputError(
            "C export takes dense networks only, and this policy has net=cnn or a net.module. "
            "Export it as ONNX, with --out FILE.onnx."
        )
    names = {"p": prefix, "P": prefix.upper()}
    sections = _sections(policy, names)
    tables = table(f"const char *const {prefix}_input_names[]", policy.spaces.feature_names())
    tables += table(f"const float {prefix}_tanh_fit[]", [*TANH_FIT[0], *TANH_FIT[1]])
    networks = [_network(prefix, "network", policy.network, policy.params)]
    if policy.guard:
        networks.append(_network(prefix, "guard", policy.guard.network, policy.guard.params))
    return _HEADER.substitute(
        names | sections._asdict(),
        tables=sections.tables + tables,
        inputs=policy.spaces.features,
        epsilon=literal(NORM_EPSILON),
        limit=literal(TANH_LIMIT),
        networks="\n".join(networks),
    )


def _sections(policy: Policy, names: dict[str, str]) -> Sections:
    if isinstance(policy, PlantPolicy):
        return plant_sections(policy.controller, policy.verdict, names)
    head = policy.spaces.head
    if isinstance(head, Continuous):
        sections = continuous_sections(head, names)
    elif isinstance(head, Factored):
        sections = factored_sections(policy, head, names)
    else:
        sections = listed_sections(policy, head, names)
    return with_history(sections, policy.spaces, names) if policy.spaces.history else sections
