/*
 * Takes snapshots by swapping an instance's trace buffers (see snapshot.h). The work is done by the thread
 * that met the snapshot's cause, and all of it is safe in a signal handler.
 */
#pragma once

#include "shm/layout.h"

/* An instance, as the caller has it mapped. */
struct trigger_context {
    struct trail_header *header;
    struct instance_head *head;
    const struct settings *settings;
    const struct buffer_set *buffers;
};

/* Whether the instance has a spare trace buffer, and the caller has the current set of them mapped. */
bool snapshot_is_possible(const struct trigger_context *context);

/*
 * In a live trail this swaps the buffers at once. In a recording it only leaves a note for the recorder.
 * Returns false if there is no spare trace buffer.
 */
bool snapshot_take(const struct trigger_context *context, enum snapshot_kind kind,
                   const struct snapshot_note *cause);

/*
 * Sends the writers to the next trace buffer, and returns whether they have left the current one. Unless
 * `may_overwrite` is set, it does nothing if the recorder has not yet saved the next one.
 */
bool snapshot_swap_buffers(const struct trigger_context *context, uint64_t now, bool may_overwrite);

/* In a recording: whether the current trace buffer holds a snapshot, which writers must not overwrite. */
bool snapshot_is_pending(const struct trigger_context *context);

/*
 * For a writer whose ring is full while a snapshot is pending. It swaps the buffers if the next one has been
 * saved. For a snapshot of the worst call, it swaps them in any case.
 */
void snapshot_make_room(const struct trigger_context *context, uint64_t now);
