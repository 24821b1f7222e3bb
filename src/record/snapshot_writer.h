/* Saves a recording's snapshots, each as a file of its own, while the program runs on. */
#pragma once

#include "capture/history.h"
#include "read/caveats.h"

#define DEFAULT_MAX_SNAPSHOTS 10

struct snapshot_writer;

/* The writer adds the name of each file, and the caller frees them. */
struct saved_snapshots {
    ARRAY(char *) paths;
};

/* `path` is the recording's file, which the others are named after. `say` gets a sentence on each. */
struct snapshot_writer *snapshot_writer_create(const struct live_instance *instance, const char *path,
                                               const char *command, caveat_callback *say,
                                               struct saved_snapshots *saved);
void snapshot_writer_destroy(struct snapshot_writer *writer);

/* Returns how many nanoseconds may pass before the next call. */
uint64_t snapshot_writer_poll(struct snapshot_writer *writer);
/* Once writing has stopped: saves the rest, and says what was left out. Returns the first failure to write a
 * file, or 0.
 */
int snapshot_writer_finish(struct snapshot_writer *writer);

/* After snapshot_writer_finish(), it holds the end of the recording. */
const struct history *snapshot_writer_history(const struct snapshot_writer *writer);
