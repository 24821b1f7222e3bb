/*
 * A snapshot is taken by a buffer swap, which sends the writers to an instance's next trace buffer, so that
 * the old one holds still. In a live trail two trace buffers change places, as in the kernel. A recording has
 * more, which its recorder saves in rotation. There a thread only leaves a note, and the swap is put off
 * until the recorder next looks or a writer would overwrite a record. A burst of snapshots then uses one
 * trace buffer.
 */
#pragma once

#include "ring/record.h"

#define SNAPSHOT_NOTES 64

enum snapshot_kind {
    SNAPSHOT_NUMBERED,
    SNAPSHOT_WORST,
    SNAPSHOT_KINDS,
};

/* Why a snapshot was asked for. Times are in ticks. */
struct snapshot_note {
    uint32_t number;   /* from 1, within its kind; stored last */
    uint32_t function; /* or 0 */
    uint64_t time;
    uint64_t duration_ns; /* of the call or the span, if it was timed */
    uint32_t tid;
    uint16_t event; /* or 0 */
    uint16_t cpu;
    uint16_t swap;       /* the number of the buffer swap that was current at the time */
    uint16_t is_maximum; /* `duration_ns` is really a hist trigger's new maximum */
    char name[THREAD_NAME_BYTES];
};

/* What the traced threads and the recorder tell each other about snapshots. */
struct snapshot_log {
    uint32_t counts[SNAPSHOT_KINDS];
    uint32_t wanted_swaps[SNAPSHOT_KINDS]; /* the `swap` of the newest note, plus 1 */
    uint16_t swaps_saved;
    uint64_t swap_times[SNAPSHOT_NOTES]; /* when each swap was made, indexed by its number */
    struct snapshot_note notes[SNAPSHOT_KINDS][SNAPSHOT_NOTES];
};
