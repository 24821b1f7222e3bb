/* Shows each wait as a slice on a track below its thread, and draws a flow to it from its waker. */
#pragma once

#include "read/waits.h"
#include "views/export/perfetto/tracks.h"

struct wait_slices {
    struct trace *trace;
    struct perfetto_writer *writer;
    struct waits *waits;
    uint64_t from;
    uint16_t wake_id;
    struct id_map wakers; /* from a task's id to the id of its sequence */
};

void wait_slices_init(struct wait_slices *slices, struct trace *trace, struct perfetto_writer *writer,
                      uint64_t from);
void wait_slices_deinit(struct wait_slices *slices);

/*
 * Takes each EVENT_RECORD, and each EVENT_LOST, for which the pointers may be NULL. `flows` counts the flows
 * of the whole export. Returns whether it wrote a slice.
 */
bool wait_slices_take(struct wait_slices *slices, struct packet_sequence *sequence, const struct event *event,
                      uint64_t *flows);
