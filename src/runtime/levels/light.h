/* The option light: functions that turn out to be quick become untimed, until they turn slow. */
#pragma once

/* Under the runtime's lock, after sample_take(). */
void light_round(void);
