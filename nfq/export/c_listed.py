"""The part of a C header that chooses among listed actions."""

from string import Template

import numpy as np

from nfq.export.c_text import Sections, literal, table
from nfq.methods.q_learning import gap_scale
from nfq.policy.guard import Guard
from nfq.policy.policy import Policy
from nfq.spaces.enumerated import Enumerated

USAGE = Template("""\
 *   ${p}_act(obs)           the action, from ${p}_actions
 *   ${p}_action_index(obs)  its place there, or -1 if an input is not a number
 *   ${p}_q_values(obs, q)   each action's discounted return
 *
 * obs holds ${P}_INPUTS floats, in the order of ${p}_input_names.
""")

_FUNCTIONS = Template("""\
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

_GUARD = Template("""\
    float chance[${P}_ACTIONS]; /* the training log's support for each action; little bars it */
    ${p}_guard(obs, chance);
    float most = chance[0];
    for (int a = 1; a < ${P}_ACTIONS; a++) most = chance[a] > most ? chance[a] : most;
    float least = most < 0 ? most : $support * most;
    least = least > $enough ? $enough : least;
""")


def listed_sections(policy: Policy, head: Enumerated, names: dict[str, str]) -> Sections:
    guard = policy.guard
    tables, action_type = actions_table(head, names)
    functions = _FUNCTIONS.substitute(
        names | value_constants(policy),
        guard=_guard(guard, names) if guard else "",
        allowed="!(chance[a] < least) && " if guard else "",
        action_type=action_type,
    )
    return Sections(USAGE.substitute(names), f"ACTIONS {head.width}", tables, functions)


def actions_table(head: Enumerated, names: dict[str, str]) -> tuple[str, str]:
    """It comes with the type of one action."""
    actions = np.array(head.actions)
    kind = {"U": "char *const", "f": "float"}.get(actions.dtype.kind, "long")
    action_type = "const char *" if actions.dtype.kind == "U" else f"{kind} "
    shape = "[]"
    if actions.ndim > 1:
        actions = actions.reshape(len(actions), -1)
        action_type, shape = f"const {kind} *", f"[][{actions.shape[1]}]"
    return table(f"const {kind} {names['p']}_actions{shape}", actions.tolist()), action_type


def value_constants(policy: Policy) -> dict[str, str]:
    params = policy.params
    low, high = params.value_bounds[0].clip(-3e38, 3e38)  # infinity would need math.h
    constants = {"offset": params.value_offset[0], "scale": params.value_scale[0]}
    constants |= {"low": low, "high": high, "gap_scale": gap_scale(params, policy.method.advantage)}
    return {name: literal(float(value)) for name, value in constants.items()}


def _guard(guard: Guard, names: dict[str, str]) -> str:
    support, enough = literal(float(guard.support)), literal(float(guard.enough))
    return _GUARD.substitute(names, support=support, enough=enough)
