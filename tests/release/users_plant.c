/* A user's program, written against the plant's header of the second release. It is never edited.
 * For each row of readings on its input, it prints the flag and the positions. */
#include "plant.h"
#include <math.h>
#include <stdio.h>

#if PLANT_OUTSIDE != 1 || PLANT_INVALID != 2
#error "The flags have changed."
#endif

int main(void) {
    plant_state state;
    float readings[PLANT_READINGS], positions[PLANT_ACTUATORS];
    for (int i = 0; i < PLANT_READINGS; i++) printf("%s|", plant_reading_names[i]);
    for (int a = 0; a < PLANT_ACTUATORS; a++) printf("%s|", plant_actuator_names[a]);
    for (int a = 0; a < PLANT_ACTUATORS; a++) positions[a] = 40;
    plant_reset(&state, positions);
    while (fread(readings, sizeof readings, 1, stdin)) {
        printf("\n%d", plant_step(&state, readings, positions));
        for (int a = 0; a < PLANT_ACTUATORS; a++) printf(" %.9g", positions[a]);
    }

    /* A reading that is no number holds the actuators where they were really put. */
    positions[0] = 41;
    plant_took(&state, positions);
    readings[0] = NAN;
    if (plant_step(&state, readings, positions) != PLANT_INVALID || positions[0] != 41) return 1;
    readings[0] = 1e6f;
    return plant_step(&state, readings, positions) != PLANT_OUTSIDE;
}
