/*
 * A snapshot moves the writers to an instance's next trace buffer, so the old one keeps still. In a live
 * trail two trace buffers change places, as in the kernel. A recording has more, which its recorder empties
 * in turn. There the move is put off until the recorder comes or a writer would overwrite something, so that
 * a burst of snapshots takes one trace buffer.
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
    uint64_t duration_ns; /* of the call, if it was timed */
    uint32_t tid;
    uint16_t event; /* or 0 */
    uint16_t cpu;
    uint16_t swap; /* the last that holds records of it */
    char name[THREAD_NAME_BYTES];
};

/* For the recorder. */
struct snapshot_log {
    uint32_t counts[SNAPSHOT_KINDS];
    uint32_t wanted_swaps[SNAPSHOT_KINDS]; /* the last in which one was asked for, plus 1 */
    uint16_t swaps_saved;
    uint64_t swap_times[SNAPSHOT_NOTES]; /* when each began */
    struct snapshot_note notes[SNAPSHOT_KINDS][SNAPSHOT_NOTES];
};
