"""The part of a C header for an action of several parts, as in `networks/autoregressive.py`."""

from string import Template
from typing import cast

import numpy as np

from nfq.export import c_listed
from nfq.export.c_text import ACTIVATIONS, Sections, literal, table, units_weights
from nfq.networks import spline
from nfq.networks.autoregressive import Autoregressive
from nfq.policy.policy import Policy
from nfq.spaces.factored import Factored

_WALK = Template("""\
#define ${P}_PARTS $parts
#define ${P}_CHOICES $choices /* the first parts. The others are amounts, from -1 to 1. */
#define ${P}_WIDTH $width

static inline void ${p}_scores(const float *w, int count, const float *sums, float *scores) {
    float hidden[${P}_WIDTH];
    for (int i = 0; i < ${P}_WIDTH; i++) hidden[i] = sums[i];
    if ($layer_norm) ${p}_normalise(hidden, ${P}_WIDTH);
    ${p}_activate(hidden, ${P}_WIDTH, $activation);
    ${p}_dense(w, ${P}_WIDTH, count, 0, 0, hidden, scores);
}

/* The highest point of the quadratic B-spline that has these coefficients. */
static inline float ${p}_peak(const float *c) {
    float amount = 0, highest = 0;
    for (int s = 0; s < $segments; s++, c++) {
        float slope = (c[2] - c[0]) / 2, bend = 2 * c[1] - c[0] - c[2];
        float shift = slope / (bend > $least_bend ? bend : $least_bend);
        shift = shift > 0.5f ? 0.5f : shift > -0.5f ? shift : -0.5f;
        float value = c[1] + slope * shift - bend * (shift * shift + 0.25f) / 2;
        if (s == 0 || value > highest) {
            highest = value;
            amount = (s + 0.5f + shift) * 2 / $segments - 1;
        }
    }
    return amount;
}

/* The weight of score k in that of what a part has taken. */
static inline float ${p}_feature(int part, float taken, int k) {
    if (part < ${P}_CHOICES) return taken == k;
    float distance = (taken + 1) * $segments / 2 + 0.5f - k;
    distance = distance < 0 ? -distance : distance;
    if (distance < 0.5f) return 0.75f - distance * distance;
    return distance < 1.5f ? (1.5f - distance) * (1.5f - distance) / 2 : 0;
}

/* Fills in the best parts that the mask allows; a null mask allows all. If the choices are given,
 * it leaves them, and returns how far their scores fall short of the highest. */
static inline float ${p}_walk(const float *first_sums, const unsigned char *mask, int are_given,
                              float *parts) {
    const float *scorer = ${p}_scorers, *embedding = ${p}_embeddings;
    float sums[${P}_WIDTH], added[${P}_WIDTH], scores[$most_scores], gap = 0;
    for (int i = 0; i < ${P}_WIDTH; i++) sums[i] = first_sums[i];
    for (int part = 0; part < ${P}_PARTS; part++) {
        int count = ${p}_sizes[part], best = -1;
        ${p}_scores(scorer, count, sums, scores);
        if (part < ${P}_CHOICES) {
            for (int k = 0; k < count; k++)
                if ((!mask || mask[k]) && (best < 0 || scores[k] > scores[best])) best = k;
            best = best < 0 ? 0 : best;
            if (are_given) gap += $shrink * (scores[(int)parts[part]] - scores[best]);
            else parts[part] = (float)best;
            if (mask) mask += count;
        } else {
            parts[part] = ${p}_peak(scores);
        }
        if (part == ${P}_PARTS - 1) break;
        for (int k = 0; k < count; k++) scores[k] = ${p}_feature(part, parts[part], k);
        ${p}_dense(embedding, count, ${P}_WIDTH, 0, 0, scores, added);
        for (int i = 0; i < ${P}_WIDTH; i++) sums[i] += added[i];
        scorer += count * (${P}_WIDTH + 1);
        embedding += ${P}_WIDTH * (count + 1);
    }
    return gap;
}

""")

_LISTED = Template("""\
static inline void ${p}_q_values(const float *obs, float *q) {
    float sums[${P}_WIDTH], parts[${P}_PARTS], value;
    ${p}_network(obs, sums);
    ${p}_scores(${p}_value_layer, 1, sums, &value);
    value = $offset + $scale * value;
    value = value < $low ? $low : value > $high ? $high : value;
    for (int a = 0; a < ${P}_ACTIONS; a++) {
        for (int part = ${P}_PARTS - 1, rest = a; part >= 0; rest /= ${p}_sizes[part--])
            parts[part] = (float)(rest % ${p}_sizes[part]);
        q[a] = value + $gap_scale * ${p}_walk(sums, 0, 1, parts);
    }
}

static inline int ${p}_choose(const float *obs) {
    float sums[${P}_WIDTH], parts[${P}_PARTS];
    int index = 0;
    ${p}_network(obs, sums);
    ${p}_walk(sums, 0, 0, parts);
    for (int part = 0; part < ${P}_PARTS; part++)
        index = index * ${p}_sizes[part] + (int)parts[part];
    return index;
}

static inline int ${p}_action_index(const float *obs) {
    return ${p}_are_numbers(obs, ${P}_INPUTS) ? ${p}_choose(obs) : -1;
}

static inline ${action_type}${p}_act(const float *obs) {
    return ${p}_actions[${p}_choose(obs)];
}
""")

_USAGE = Template("""\
 *   ${p}_act(obs, ${mask_argument}action)  fills ${P}_ACTUATORS floats, as ${p}_actuator_names
 *
 * obs holds ${P}_INPUTS floats, in the order of ${p}_input_names. ${p}_act returns 0, or -1 if one
 * of them is not a number.
""")
_MASK_USAGE = " * mask has a byte for each value of each choice, end to end. 0 bars that value.\n"

_ACT = Template("""\
static inline void ${p}_to_units(const float *parts, float *action) {
    const float *values = ${p}_values;
    for (int part = 0; part < ${P}_PARTS; part++) {
        float x = ${p}_middle[part] + ${p}_half_range[part] * parts[part];
        x = x > ${p}_high[part] ? ${p}_high[part] : x > ${p}_low[part] ? x : ${p}_low[part];
        if (${p}_is_whole[part]) x = (float)(long)(x < 0 ? x - 0.5f : x + 0.5f);
        if (part < ${P}_CHOICES) {
            x = values[(int)parts[part]];
            values += ${p}_sizes[part];
        }
        action[${p}_places[part]] = x;
    }
}

static inline int ${p}_act(const float *obs, ${mask_parameter}float *action) {
    float sums[${P}_WIDTH], parts[${P}_PARTS];
    ${p}_network(obs, sums);
    ${p}_walk(sums, $mask, 0, parts);
    ${p}_to_units(parts, action);
    return ${p}_are_numbers(obs, ${P}_INPUTS) ? 0 : -1;
}
""")


def mask_texts(has_mask: bool) -> dict[str, str]:
    if not has_mask:
        return {"mask": "0", "mask_argument": "", "mask_parameter": ""}
    return {
        "mask": "mask",
        "mask_argument": "mask, ",
        "mask_parameter": "const unsigned char *mask, ",
    }


def factored_sections(policy: Policy, head: Factored, names: dict[str, str]) -> Sections:
    network, prefix = cast(Autoregressive, policy.network), names["p"]
    value, scorers, embeddings = network.later_layers(policy.params.weights[0])
    tables = table(f"const int {prefix}_sizes[]", [part.size for part in network.parts])
    for name, layers in ("scorers", scorers), ("embeddings", embeddings):
        weights = [x for layer in layers for x in units_weights(layer.matrix, layer.bias)]
        tables += table(f"const float {prefix}_{name}[]", weights or [0.0])  # C has no empty array
    functions = _WALK.substitute(
        names,
        parts=len(network.parts),
        choices=len(network.sizes),
        width=network.value_layer.inputs,
        layer_norm=int(network.value_layer.layer_norm),
        activation=ACTIVATIONS[network.value_layer.activation],
        segments=spline.SEGMENTS,
        least_bend=literal(spline.LEAST_BEND),
        most_scores=max(spline.COEFFICIENTS, *(part.size for part in network.parts)),
        shrink=literal(float(network.shrink)),
    )
    if listing := policy.spaces.listing:
        actions, action_type = c_listed.actions_table(listing, names)
        tables += actions
        tables += table(
            f"const float {prefix}_value_layer[]", units_weights(value.matrix, value.bias)
        )
        constants = c_listed.value_constants(policy)
        functions += _LISTED.substitute(names | constants, action_type=action_type)
        usage = c_listed.USAGE.substitute(names)
        return Sections(usage, f"ACTIONS {listing.width}", tables, functions)

    texts = names | mask_texts(head.has_mask)
    usage = _USAGE.substitute(texts) + (_MASK_USAGE if head.has_mask else "")
    tables += _units_tables(head, prefix)
    return Sections(
        usage, f"ACTUATORS {len(head.places)}", tables, functions + _ACT.substitute(texts)
    )


def _units_tables(head: Factored, prefix: str) -> str:
    amounts, (low, high) = head.amounts, head.amounts.float32_bounds()
    text = table(f"const char *const {prefix}_actuator_names[]", head.form.names)
    text += table(f"const int {prefix}_places[]", head.places)
    text += table(f"const int {prefix}_is_whole[]", head.form.is_whole[head.places].tolist())
    text += table(f"const float {prefix}_values[]", head.values.tolist() or [0.0])
    columns = {"low": low, "high": high, "middle": amounts.middle, "half_range": amounts.half_range}
    for name, values in columns.items():
        for_parts = np.pad(values, (len(head.choices), 0))
        text += table(f"const float {prefix}_{name}[]", for_parts.tolist())
    return text
