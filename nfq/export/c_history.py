"""The part of a C header that keeps a policy's history, as `Spaces.next_state` does."""

from string import Template

from nfq.export.c_factored import mask_texts
from nfq.export.c_text import Sections
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.factored import Factored
from nfq.spaces.observations import Spaces

_USAGE = Template("""\
 * This policy looks back $history. To have that history kept for you:
 *
 *   ${p}_state state;    one for each machine
 *   ${p}_reset(&state)   before each episode
$calls
 *
 * readings holds the first ${P}_READINGS of ${p}_input_names. If one is not a number, ${p}_step
 * returns -1 and changes nothing. To keep the history yourself:
 *
""")
_LISTED_CALLS = Template("""\
 *   ${p}_step(&state, readings)  at each step; it returns the action's place in ${p}_actions
 *   ${p}_took(&state, place)     if another action was applied""")
_ROW_CALLS = Template("""\
 *   ${p}_step(&state, readings, ${mask_argument}action)  at each step; it fills action
 *   ${p}_took(&state, action)  if another action was applied""")

_STATE = Template("""
#define ${P}_READINGS $readings
#define ${P}_TAKEN $taken /* the inputs that a past action takes */

typedef struct {
    float obs[${P}_INPUTS];
    float taken[${P}_TAKEN];
    int is_running;
} ${p}_state;

static inline void ${p}_reset(${p}_state *state) {
    static ${p}_state blank;
    *state = blank;
}

/* obs holds the readings, then for each past step, newest first, their change and the action. */
static inline void ${p}_observe(${p}_state *state, const float *readings) {
    float *obs = state->obs;
    if (state->is_running) {
        for (int i = ${P}_INPUTS - 1; i >= 2 * ${P}_READINGS + ${P}_TAKEN; i--)
            obs[i] = obs[i - ${P}_READINGS - ${P}_TAKEN];
        for (int i = 0; i < ${P}_READINGS; i++) obs[${P}_READINGS + i] = readings[i] - obs[i];
        for (int a = 0; a < ${P}_TAKEN; a++) obs[2 * ${P}_READINGS + a] = state->taken[a];
    }
    for (int i = 0; i < ${P}_READINGS; i++) obs[i] = readings[i];
    state->is_running = 1;
}

""")

_LISTED = Template("""\
static inline void ${p}_took(${p}_state *state, int place) {
    for (int a = 0; a < ${P}_TAKEN; a++) state->taken[a] = a == place;
}

static inline int ${p}_step(${p}_state *state, const float *readings) {
    if (!${p}_are_numbers(readings, ${P}_READINGS)) return -1;
    ${p}_observe(state, readings);
    int place = ${p}_action_index(state->obs);
    ${p}_took(state, place);
    return place;
}
""")

_CONTINUOUS = Template("""\
static inline void ${p}_took(${p}_state *state, const float *action) {
    for (int a = 0; a < ${P}_TAKEN; a++) {
        float half_range = ${p}_half_range[a];
        state->taken[a] = half_range > 0 ? (action[a] - ${p}_middle[a]) / half_range : 0;
    }
}

/* The history holds the network's outputs, from before any rounding. */
static inline int ${p}_step(${p}_state *state, const float *readings, float *action) {
    if (!${p}_are_numbers(readings, ${P}_READINGS)) return -1;
    ${p}_observe(state, readings);
    ${p}_network(state->obs, state->taken);
    ${p}_to_units(state->taken, action);
    return 0;
}
""")

_FACTORED = Template("""\
static inline void ${p}_took(${p}_state *state, const float *action) {
    for (int part = 0, at = 0; part < ${P}_PARTS; part++) {
        float x = action[${p}_places[part]], half_range = ${p}_half_range[part];
        if (part >= ${P}_CHOICES)
            state->taken[at++] = half_range > 0 ? (x - ${p}_middle[part]) / half_range : 0;
        else
            for (int k = 0; k < ${p}_sizes[part]; k++, at++)
                state->taken[at] = x == ${p}_values[at];
    }
}

/* The history holds the network's own amounts, from before any rounding. */
static inline int ${p}_step(${p}_state *state, const float *readings,
                            ${mask_parameter}float *action) {
    if (!${p}_are_numbers(readings, ${P}_READINGS)) return -1;
    ${p}_observe(state, readings);
    float sums[${P}_WIDTH], parts[${P}_PARTS];
    ${p}_network(state->obs, sums);
    ${p}_walk(sums, $mask, 0, parts);
    ${p}_to_units(parts, action);
    ${p}_took(state, action);
    for (int part = ${P}_CHOICES; part < ${P}_PARTS; part++)
        state->taken[${P}_TAKEN - ${P}_PARTS + part] = parts[part];
    return 0;
}
""")


def with_history(sections: Sections, spaces: Spaces, names: dict[str, str]) -> Sections:
    head = spaces.head
    texts = names | mask_texts(isinstance(head, Factored) and head.has_mask)
    functions = _STATE.substitute(texts, readings=spaces.width, taken=head.width)
    calls = _LISTED_CALLS if isinstance(head, Enumerated) else _ROW_CALLS
    stepping = {"discrete": _LISTED, "continuous": _CONTINUOUS, "factored": _FACTORED}[head.kind]
    functions += stepping.substitute(texts)
    steps = "one step" if spaces.history == 1 else f"{spaces.history} steps"
    usage = _USAGE.substitute(texts, history=steps, calls=calls.substitute(texts))
    return sections._replace(usage=usage + sections.usage, functions=sections.functions + functions)
