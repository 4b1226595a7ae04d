"""`policy/plant/regulator.py` and `policy/plant/alarm.py` in C."""

from string import Template
from typing import cast

import numpy as np

from nfq.export.c_text import literal, table
from nfq.policy.plant.alarm import Alarm
from nfq.policy.plant.regulator import AUTHORITY, Regulator

LARGEST = 3e38  # infinity would need math.h

_SOURCE = Template("""\
#define ${P}_USED $used
#define ${P}_SIGNALS $signals
#define ${P}_LEVELS (${P}_SIGNALS + ${P}_ACTUATORS)
#define ${P}_FILTER $filter
#define ${P}_LIMITS $limits
#define ${P}_GAPS $gaps
#define ${P}_PROBES $probes

$tables
typedef struct {
    float positions[${P}_ACTUATORS], earlier[${P}_ACTUATORS];
    long held[${P}_ACTUATORS]; /* the rows since each last moved, up to its least dwell */
    float readings[${P}_USED], still[${P}_USED];
    float inputs[${P}_LEVELS + ${P}_FILTER + 1]; /* the levels, a filter of their changes, and 1 */
    float means[${P}_PROBES], sizes[${P}_PROBES];
    int is_running;
    const char *alarm; /* null, or why to fall back */
} ${p}_state;

static inline float ${p}_abs(float x) { return x < 0 ? -x : x; }

/* Along a curve of straight pieces. With `from` and `to` swapped, it is the inverse. */
static inline float ${p}_along(int curve, const float *from, const float *to, float x) {
    int at = ${p}_curve_ends[curve];
    while (at + 2 < ${p}_curve_ends[curve + 1] && x > from[at + 1]) at++;
    return to[at] + (to[at + 1] - to[at]) / (from[at + 1] - from[at]) * (x - from[at]);
}

/* y = x times a sparse matrix, whose column c has the entries from ends[c] to ends[c + 1]. */
static inline void ${p}_multiply(const int *ends, const int *rows, const float *values, int columns,
                                 const float *x, float *y) {
    for (int c = 0; c < columns; c++) {
        y[c] = 0;
        for (int at = ends[c]; at < ends[c + 1]; at++) y[c] += values[at] * x[rows[at]];
    }
}

static inline void ${p}_watch(${p}_state *state) {
    float probes[${P}_PROBES], measures[${P}_USED + 2 * ${P}_PROBES];
    ${p}_multiply(${p}_probes_ends, ${p}_probes_rows, ${p}_probes, ${P}_PROBES, state->inputs,
                  probes);
    for (int i = 0; i < ${P}_USED; i++) measures[i] = state->still[i];
    for (int i = 0; i < ${P}_PROBES; i++) {
        state->means[i] += $rate * (probes[i] - state->means[i]);
        state->sizes[i] += $rate * (${p}_abs(probes[i]) - state->sizes[i]);
        measures[${P}_USED + i] = state->sizes[i] - ${p}_abs(state->means[i]);
        measures[${P}_USED + ${P}_PROBES + i] = ${p}_abs(state->means[i]);
    }
    for (int i = 0; i < ${P}_USED + 2 * ${P}_PROBES && !state->alarm; i++)
        if (measures[i] > ${p}_alarm_limits[i]) state->alarm = ${p}_alarm_reasons[i];
}

static inline void ${p}_observe(${p}_state *state, const float *readings) {
    float before[${P}_FILTER + ${P}_LEVELS], *filter = state->inputs + ${P}_LEVELS;
    for (int i = 0; i < ${P}_USED; i++) {
        float reading = readings[${p}_used[i]];
        int is_still = state->is_running && reading == state->readings[i];
        state->still[i] = is_still ? state->still[i] + 1 : 0;
        state->readings[i] = reading;
    }
    for (int a = 0; a < ${P}_ACTUATORS; a++) {
        if (state->positions[a] != state->earlier[a]) state->held[a] = 0;
        if (state->held[a] < ${p}_min_dwell[a]) state->held[a]++;
        if (!state->is_running) state->held[a] = ${p}_min_dwell[a];
        state->earlier[a] = state->positions[a];
    }
    for (int i = 0; i < ${P}_FILTER; i++) before[i] = filter[i];
    for (int i = 0; i < ${P}_LEVELS; i++) {
        float x = i < ${P}_SIGNALS ? state->readings[${p}_signals[i]]
                                   : state->positions[i - ${P}_SIGNALS];
        float level = ${p}_along(i, ${p}_knots, ${p}_values, x);
        before[${P}_FILTER + i] = state->is_running ? level - state->inputs[i] : 0;
        state->inputs[i] = level;
    }
    ${p}_multiply(${p}_transition_ends, ${p}_transition_rows, ${p}_transition, ${P}_FILTER,
                  before, filter);
    filter[${P}_FILTER] = 1;
    if (state->is_running) ${p}_watch(state);
}

static inline void ${p}_features(const ${p}_state *state, float *obs) {
    float outputs[${P}_ACTUATORS + ${P}_LIMITS + ${P}_GAPS];
    ${p}_multiply(${p}_law_ends, ${p}_law_rows, ${p}_law, ${P}_ACTUATORS + ${P}_LIMITS + ${P}_GAPS,
                  state->inputs, outputs);
    for (int i = 0; i < ${P}_USED; i++) *obs++ = state->readings[i];
    for (int a = 0; a < ${P}_ACTUATORS; a++) {
        float level = state->inputs[${P}_SIGNALS + a] + outputs[a];
        for (int i = 0; i < ${P}_LIMITS; i++)
            if (outputs[${P}_ACTUATORS + i] > 0)
                level += outputs[${P}_ACTUATORS + i] * ${p}_retreats[i * ${P}_ACTUATORS + a];
        float aim = ${p}_along(${P}_SIGNALS + a, ${p}_values, ${p}_knots, level);
        float move = aim - state->positions[a];
        obs[a] = state->positions[a];
        obs[${P}_ACTUATORS + a] = move;
        obs[2 * ${P}_ACTUATORS + a] = state->held[a] >= ${p}_min_dwell[a];
        obs[3 * ${P}_ACTUATORS + a] = move / (${p}_typical_moves[a] + ${p}_abs(move));
    }
    obs += 4 * ${P}_ACTUATORS;
    for (int g = 0; g < ${P}_GAPS; g++) {
        obs[g] = outputs[${P}_ACTUATORS + ${P}_LIMITS + g];
        obs[${P}_GAPS + g] = obs[g] / (1 + ${p}_abs(obs[g]));
    }
}

static inline float ${p}_move(const ${p}_state *state, const float *obs, int a, float action) {
    float move = obs[${P}_USED + ${P}_ACTUATORS + a], most = ${p}_max_move[a];
$authority
    float x = state->positions[a] + (move > most ? most : move < -most ? -most : move);
    int at = ${p}_setting_ends[a], end = ${p}_setting_ends[a + 1];
    if (at == end) return x;
    if (state->held[a] < ${p}_min_dwell[a]) x = state->positions[a];
    while (at + 1 < end && x > (${p}_settings[at] + ${p}_settings[at + 1]) / 2) at++;
    return ${p}_settings[at];
}
""")

_ADDING = Template("    move += most * action * ${p}_abs(action);")
_SCALING = Template("""\
    float half = ${p}_tanh($half_log * action); /* exp(2x) is (1 + tanh x) / (1 - tanh x) */
    move *= (1 + half) / (1 - half);""")


def source(regulator: Regulator, names: dict[str, str]) -> str:
    alarm, curves = cast(Alarm, regulator.alarm), regulator.curves
    settings = [np.zeros(0) if x is None else x for x in regulator.settings]
    columns: dict[str, np.ndarray | list[int]] = {
        "used": regulator.used,
        "signals": regulator.signals,
        "curve_ends": np.cumsum([0, *(len(curve.knots) for curve in curves)]),
        "knots": np.concatenate([curve.knots for curve in curves]),
        "values": np.concatenate([curve.values for curve in curves]),
        **_sparse("transition", regulator.transition),
        **_sparse("law", regulator.law),
        **_sparse("probes", alarm.probes),
        "retreats": np.append(regulator.retreats, 0.0),  # C has no empty arrays
        "typical_moves": regulator.typical_moves.astype(float),
        "setting_ends": np.cumsum([0, *map(len, settings)]),
        "settings": np.concatenate([*settings, [0.0]]),
        "min_dwell": regulator.min_dwell,
        "alarm_limits": alarm.limits.clip(max=LARGEST),
    }
    tables = table(f"const char *const {names['p']}_alarm_reasons[]", alarm.reasons)
    for name, values in columns.items():
        kind = "float" if np.asarray(values).dtype.kind == "f" else "int"
        tables += table(f"const {kind} {names['p']}_{name}[]", np.ravel(values).tolist())
    authority = _ADDING if regulator.is_free else _SCALING
    return _SOURCE.substitute(
        names,
        used=len(regulator.used),
        signals=len(regulator.signals),
        filter=regulator.transition.shape[1],
        limits=len(regulator.retreats),
        gaps=len(regulator.gap_names),
        probes=alarm.probes.shape[1],
        rate=literal(alarm.rate),
        tables=tables,
        authority=authority.substitute(names, half_log=literal(float(np.log(AUTHORITY) / 2))),
    )


def _sparse(name: str, matrix: np.ndarray) -> dict[str, np.ndarray]:
    columns, rows = np.nonzero(matrix.T)
    ends = np.searchsorted(columns, np.arange(matrix.shape[1] + 1))
    return {f"{name}_ends": ends, f"{name}_rows": rows, name: matrix[rows, columns]}
