/* Moves functions between levels, for the budget, the option light, and a recorder that has fallen behind. */
#pragma once

#include "ring/ring.h"

/* Whether the settings need it, and so a control thread. */
bool governor_is_needed(void);

/*
 * Runs one round, on the control thread. Returns how many nanoseconds may pass before the next call, or 0 for
 * any number. The thread must sleep on the trail's generation, with governor_wake_bit().
 */
uint64_t governor_round(void);
uint32_t governor_wake_bit(void);

/* For a writer that has just opened the sub-buffer that `commit` lies in. It may wake the control thread. */
void governor_note_sub_buffer(const struct ring *ring, uint64_t commit);

/* Under the runtime's lock, after any change of the settings. A change of its own undoes all steps. */
void governor_follow_settings(void);
/* Under the runtime's lock. */
void governor_after_fork_in_parent(void);
