"""The part of a C header that runs a plant. `policy/plant/policy.py` is the original.

Each kind of controller adds its state, and the functions `_observe`, `_features` and `_move`.
"""

from string import Template
from typing import cast

import numpy as np

from nfq.export import c_regulator, c_window
from nfq.export.c_text import Sections, literal, numbered_comment, table
from nfq.policy.plant.controller import Controller
from nfq.policy.plant.regulator import Regulator
from nfq.policy.plant.window_controller import WindowController

VERDICTS = {
    "better": "better than the logged controller, in models of its log",
    "worse": "WORSE than the logged controller. Do not deploy it",
    "unknown": "UNKNOWN. Nothing shows that it is better than the logged controller",
    "none": "NONE. This policy was not judged when it was saved. Run nfq score",
}

_USAGE = Template("""\
 * Verdict: $verdict.
 *
 *   ${p}_state state;                        one for each plant
 *   ${p}_reset(&state, positions)            at takeover, with where the actuators stand
 *   ${p}_step(&state, readings, positions)   $when; it fills positions
 *   ${p}_took(&state, positions)             if other positions were applied in their place
 *
 * readings holds ${P}_READINGS floats, in the order of ${p}_reading_names, and positions
 * ${P}_ACTUATORS, in that of ${p}_actuator_names. ${p}_step returns 0, or ${P}_OUTSIDE if a reading
 * lies outside what the log covered. If one is not a number, it returns ${P}_INVALID and holds
 * the actuators still. Once it has seen a frozen sensor, a lasting oscillation or a plant unlike
 * the model, state.alarm says which, and it returns ${P}_ALARM in place of 0 until the next reset.
 * Fall back to another controller on any result but 0.
""")

_FUNCTIONS = Template("""\
#define ${P}_VERDICT $verdict
#define ${P}_READINGS $readings
#define ${P}_OUTSIDE 1
#define ${P}_INVALID 2
#define ${P}_ALARM 4

$controller
/* A position that is not a number is ignored. */
static inline void ${p}_took(${p}_state *state, const float *positions) {
    for (int a = 0; a < ${P}_ACTUATORS; a++)
        if (${p}_are_numbers(positions + a, 1)) state->positions[a] = positions[a];
}

static inline void ${p}_reset(${p}_state *state, const float *positions) {
    static ${p}_state blank;
    *state = blank;
    ${p}_took(state, ${p}_low);
    ${p}_took(state, positions);
}

static inline int ${p}_step(${p}_state *state, const float *readings, float *positions) {
    float obs[${P}_INPUTS], action[${P}_ACTUATORS];
    int flag = ${p}_are_numbers(readings, ${P}_READINGS) ? 0 : ${P}_INVALID;
    if (!flag) {
        for (int i = 0; i < ${P}_READINGS; i++)
            if (readings[i] < ${p}_least[i] || readings[i] > ${p}_most[i]) flag = ${P}_OUTSIDE;
        ${p}_observe(state, readings);
        state->is_running = 1;
        ${p}_features(state, obs);
        ${p}_network(obs, action);
        if (!${p}_are_numbers(action, ${P}_ACTUATORS)) flag = ${P}_INVALID;
    }
    for (int a = 0; a < ${P}_ACTUATORS; a++) {
        float x = flag == ${P}_INVALID ? state->positions[a] : ${p}_move(state, obs, a, action[a]);
        positions[a] = x > ${p}_high[a] ? ${p}_high[a] : x > ${p}_low[a] ? x : ${p}_low[a];
    }
    ${p}_took(state, positions);
    return !flag && state->alarm ? ${P}_ALARM : flag;
}
""")


def plant_sections(controller: Controller, verdict: str | None, names: dict[str, str]) -> Sections:
    prefix, (low, high) = names["p"], controller.actuators.float32_bounds()
    tables = table(f"const char *const {prefix}_reading_names[]", controller.columns)
    tables += table(f"const char *const {prefix}_actuator_names[]", controller.actuators.names)
    tables += numbered_comment("readings", controller.columns)
    tables += numbered_comment("positions", controller.actuators.names)
    columns = {"low": low, "high": high, "max_move": controller.max_move}
    columns |= {"least": controller.covered[0], "most": controller.covered[1]}
    for name, values in columns.items():
        tables += table(f"const float {prefix}_{name}[]", np.ravel(values).tolist())
    if isinstance(controller, Regulator):
        own = c_regulator.source(controller, names)
    else:
        own = c_window.source(cast(WindowController, controller), names)
    when = f"every {controller.period:g} s" if controller.period else "for each row of the log"
    verdict = verdict if verdict in VERDICTS else "none"
    return Sections(
        usage=_USAGE.substitute(names, when=when, verdict=VERDICTS[verdict]),
        outputs=f"ACTUATORS {controller.actuators.width}",
        tables=tables,
        functions=_FUNCTIONS.substitute(
            names, verdict=literal(verdict), readings=len(controller.columns), controller=own
        ),
    )
