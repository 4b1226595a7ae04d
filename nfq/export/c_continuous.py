"""The part of a C header that sets continuous actuators."""

from string import Template

from nfq.export.c_text import Sections, table
from nfq.spaces.continuous import Continuous

_USAGE = Template("""\
 *   ${p}_act(obs, action)  fills ${P}_ACTUATORS floats, in the order of ${p}_actuator_names
 *
 * obs holds ${P}_INPUTS floats, in the order of ${p}_input_names. ${p}_act returns 0, or -1 if one
 * of them is not a number.
""")

_FUNCTIONS = Template("""\
static inline void ${p}_to_units(const float *outputs, float *action) {
    for (int a = 0; a < ${P}_ACTUATORS; a++) {
        float x = ${p}_middle[a] + ${p}_half_range[a] * outputs[a];
        x = x > ${p}_high[a] ? ${p}_high[a] : x > ${p}_low[a] ? x : ${p}_low[a];
        action[a] = $rounded;
    }
}

static inline int ${p}_act(const float *obs, float *action) {
    ${p}_network(obs, action);
    ${p}_to_units(action, action);
    return ${p}_are_numbers(obs, ${P}_INPUTS) ? 0 : -1;
}
""")


def continuous_sections(head: Continuous, names: dict[str, str]) -> Sections:
    low, high = head.float32_bounds()
    tables = table(f"const char *const {names['p']}_actuator_names[]", (head.form or head).names)
    columns = {"low": low, "high": high, "middle": head.middle, "half_range": head.half_range}
    for name, values in columns.items():
        tables += table(f"const float {names['p']}_{name}[]", values.tolist())
    rounded = "(float)(long)(x < 0 ? x - 0.5f : x + 0.5f)" if head.is_whole else "x"
    functions = _FUNCTIONS.substitute(names, rounded=rounded)
    return Sections(_USAGE.substitute(names), f"ACTUATORS {head.width}", tables, functions)
