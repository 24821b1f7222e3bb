/* Saves a recording's snapshots, each as a file of its own, while the program runs on. */
#pragma once

#include "read/caveats.h"
#include "record/history.h"

#define DEFAULT_MAX_SNAPSHOTS 10

struct keeper;

/* `path` is the recording's file, which the others are named after. `say` hears of each. */
struct keeper *keeper_create(const struct live_instance *instance, const char *path, const char *command,
                             caveat_callback *say);
void keeper_destroy(struct keeper *keeper);

/* Returns how many nanoseconds may pass before the next call. */
uint64_t keeper_poll(struct keeper *keeper);
/* Once writing has stopped: saves the rest, and says what was left out. False if a file could not be written.
 */
bool keeper_finish(struct keeper *keeper);

/* After keeper_finish(), it holds the end of the recording. */
const struct history *keeper_history(const struct keeper *keeper);
