/* Puts the trail's settings in force in this process. */
#pragma once

#include "shm/registry.h"

/*
 * Under the runtime's lock: copies the settings, and maps new trace buffers, through `fd` unless that is -1.
 */
void apply_to_instances(int fd);

/*
 * After the join, with no lock held: calls apply_to_instances(), and then updates the events, the patches and
 * the threads. Whatever fails is tried again by the next call.
 */
enum apply_status apply_settings(void);
/*
 * Under the runtime's lock: notes that part of the settings could not be applied, for the process's answer.
 */
void apply_note_failure(enum apply_status status);
/* Like apply_settings(), but switches everything off. The process must then leave its trail. */
void apply_nothing(void);
