"""The part of a C header that keeps a plant's history. `model/controller.py` is the original."""

from string import Template

import numpy as np

from nfq.export.c_text import numbered_comment, table
from nfq.export.layers import float32_bounds
from nfq.model.controller import Controller

_USAGE = Template("""\
 *   ${p}_state state;                        one for each plant
 *   ${p}_reset(&state, positions)            at takeover, with where the actuators stand
 *   ${p}_step(&state, readings, positions)   $when; it fills positions
 *   ${p}_took(&state, positions)             if other positions were applied in their place
 *
 * readings holds ${P}_READINGS floats, in the order of ${p}_reading_names, and positions
 * ${P}_ACTUATORS, in that of ${p}_actuator_names. ${p}_step returns 0, or ${P}_OUTSIDE if a reading
 * lies outside what the log covered. If one is not a number, it returns ${P}_INVALID and holds
 * the actuators still. Fall back to another controller on either.
""")

_FUNCTIONS = Template("""\
#define ${P}_READINGS $readings
#define ${P}_ROW (${P}_READINGS + ${P}_ACTUATORS)
#define ${P}_LAGS $lags
#define ${P}_GAPS $gaps
#define ${P}_OUTSIDE 1
#define ${P}_INVALID 2

typedef struct {
    float rows[${P}_LAGS + 1][${P}_ROW]; /* newest first: the readings, then the positions */
    int is_running;
} ${p}_state;

/* A position that is not a number is ignored. */
static inline void ${p}_took(${p}_state *state, const float *positions) {
    for (int a = 0; a < ${P}_ACTUATORS; a++)
        if (${p}_are_numbers(positions + a, 1)) state->rows[0][${P}_READINGS + a] = positions[a];
}

static inline void ${p}_reset(${p}_state *state, const float *positions) {
    for (int i = 0; i < ${P}_READINGS; i++) state->rows[0][i] = 0;
    ${p}_took(state, ${p}_low);
    ${p}_took(state, positions);
    state->is_running = 0;
}

/* The newest row, the gaps to the setpoints and limits, and those gaps squashed. */
static inline void ${p}_features(const ${p}_state *state, float *obs) {
    const float *w = ${p}_gap_matrix;
    for (int i = 0; i < ${P}_ROW; i++) obs[i] = state->rows[0][i];
    for (int g = 0; g < ${P}_GAPS; g++) {
        float gap = ${p}_gap_offset[g];
        for (int i = 0; i < ${P}_ROW; i++) gap += *w++ * state->rows[0][i];
        for (int lag = 0; lag < ${P}_LAGS; lag++)
            for (int i = 0; i < ${P}_ROW; i++)
                gap += *w++ * (state->rows[lag][i] - state->rows[lag + 1][i]);
        obs[${P}_ROW + g] = gap;
        obs[${P}_ROW + ${P}_GAPS + g] = gap / (1 + (gap < 0 ? -gap : gap));
    }
}

static inline int ${p}_step(${p}_state *state, const float *readings, float *positions) {
    float obs[${P}_INPUTS], action[${P}_ACTUATORS] = {0};
    int flag = ${p}_are_numbers(readings, ${P}_READINGS) ? 0 : ${P}_INVALID;
    if (!flag) {
        for (int lag = ${P}_LAGS; lag > 0 && state->is_running; lag--)
            for (int i = 0; i < ${P}_ROW; i++) state->rows[lag][i] = state->rows[lag - 1][i];
        for (int i = 0; i < ${P}_READINGS; i++) {
            state->rows[0][i] = readings[i];
            if (readings[i] < ${p}_least[i] || readings[i] > ${p}_most[i]) flag = ${P}_OUTSIDE;
        }
        for (int lag = ${P}_LAGS; lag > 0 && !state->is_running; lag--) /* as if at rest */
            for (int i = 0; i < ${P}_ROW; i++) state->rows[lag][i] = state->rows[0][i];
        state->is_running = 1;
        ${p}_features(state, obs);
        ${p}_network(obs, action);
        if (!${p}_are_numbers(action, ${P}_ACTUATORS)) flag = ${P}_INVALID;
    }
    for (int a = 0; a < ${P}_ACTUATORS; a++) {
        float d = flag == ${P}_INVALID ? 0 : action[a];
        float x = state->rows[0][${P}_READINGS + a] + ${p}_max_move[a] * d * (d < 0 ? -d : d);
        positions[a] = x > ${p}_high[a] ? ${p}_high[a] : x > ${p}_low[a] ? x : ${p}_low[a];
    }
    ${p}_took(state, positions);
    return flag;
}
""")


def plant_parts(controller: Controller, names: dict[str, str]) -> dict[str, str]:
    prefix, (low, high) = names["p"], float32_bounds(controller.actuators)
    tables = table(f"const char *const {prefix}_reading_names[]", controller.columns)
    tables += table(f"const char *const {prefix}_actuator_names[]", controller.actuators.names)
    tables += numbered_comment("readings", controller.columns)
    tables += numbered_comment("positions", controller.actuators.names)
    columns = {
        "low": low,
        "high": high,
        "max_move": controller.max_move,
        "least": controller.covered[0],
        "most": controller.covered[1],
        "gap_matrix": controller.matrix,
        "gap_offset": controller.offset,
    }
    for name, values in columns.items():
        tables += table(f"const float {prefix}_{name}[]", np.ravel(values).tolist())
    when = f"every {controller.period:g} s" if controller.period else "for each row of the log"
    sizes = {"readings": len(controller.columns), "gaps": len(controller.gap_names)}
    return {
        "usage": _USAGE.substitute(names, when=when),
        "outputs": f"ACTUATORS {controller.actuators.width}",
        "tables": tables,
        "functions": _FUNCTIONS.substitute(names, lags=controller.lags, **sizes),
    }
