"""`policy/plant/window_controller.py` in C."""

from string import Template

import numpy as np

from nfq.export.c_text import table
from nfq.policy.plant.window_controller import WindowController

_SOURCE = Template("""\
#define ${P}_ROW (${P}_READINGS + ${P}_ACTUATORS)
#define ${P}_LAGS $lags
#define ${P}_GAPS $gaps

$tables
typedef struct {
    float positions[${P}_ACTUATORS];
    float rows[${P}_LAGS + 1][${P}_ROW]; /* newest first: the readings, then the positions */
    int is_running;
    const char *alarm; /* always null: a policy of format 2 has no alarm */
} ${p}_state;

static inline void ${p}_observe(${p}_state *state, const float *readings) {
    for (int a = 0; a < ${P}_ACTUATORS; a++)
        state->rows[0][${P}_READINGS + a] = state->positions[a];
    for (int lag = ${P}_LAGS; lag > 0; lag--)
        for (int i = 0; i < ${P}_ROW; i++) state->rows[lag][i] = state->rows[lag - 1][i];
    for (int lag = state->is_running ? 0 : ${P}_LAGS; lag >= 0; lag--) { /* at first, at rest */
        for (int i = ${P}_READINGS; i < ${P}_ROW; i++) state->rows[lag][i] = state->rows[0][i];
        for (int i = 0; i < ${P}_READINGS; i++) state->rows[lag][i] = readings[i];
    }
}

/* The newest row, the gaps to the setpoints and limits, and those gaps squashed. */
static inline void ${p}_features(const ${p}_state *state, float *obs) {
    const float *w = ${p}_gap_matrix;
    for (int i = 0; i < ${P}_ROW; i++) obs[i] = state->rows[0][i];
    for (int g = 0; g < ${P}_GAPS; g++) {
        float gap = ${p}_gap_offset[g];
        for (int i = 0; i < ${P}_ROW; i++) gap += *w++ * (state->rows[0][i] - ${p}_centre[i]);
        for (int lag = 0; lag < ${P}_LAGS; lag++)
            for (int i = 0; i < ${P}_ROW; i++)
                gap += *w++ * (state->rows[lag][i] - state->rows[lag + 1][i]);
        obs[${P}_ROW + g] = gap;
        obs[${P}_ROW + ${P}_GAPS + g] = gap / (1 + (gap < 0 ? -gap : gap));
    }
}

static inline float ${p}_move(const ${p}_state *state, const float *obs, int a, float action) {
    (void)obs;
    return state->positions[a] + ${p}_max_move[a] * action * (action < 0 ? -action : action);
}
""")


def source(controller: WindowController, names: dict[str, str]) -> str:
    # Measured from a centre, large readings do not cancel in float32.
    centre = np.append(controller.covered.mean(0), controller.actuators.middle).astype(np.float32)
    offset = controller.offset + controller.matrix[:, : len(centre)] @ centre
    columns = {"centre": centre, "gap_matrix": controller.matrix, "gap_offset": offset}
    tables = "".join(
        table(f"const float {names['p']}_{name}[]", np.ravel(values).tolist())
        for name, values in columns.items()
    )
    return _SOURCE.substitute(names, lags=controller.lags, gaps=len(offset), tables=tables)
