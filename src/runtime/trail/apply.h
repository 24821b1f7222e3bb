/* Puts the trail's settings in force in this process. */
#pragma once

#include "shm/registry.h"

/* Under the runtime's lock: takes the settings and maps new trace buffers, through `fd` unless that is -1. */
void apply_to_instances(int fd);

/* After the join, with no lock held: the same, and then the events, the functions and the threads follow.
 * What fails is tried again by the next call. */
enum apply_status apply_settings(void);
/* Under the runtime's lock: a step has left part of the settings out, so the process must answer with that.
 */
void apply_note_failure(enum apply_status status);
/* The same for settings that want nothing. The process must then leave its trail. */
void apply_nothing(void);
