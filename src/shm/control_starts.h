/*
 * The latest starts of the runtime's control threads. The kernel reports each as a fork by the program, and
 * the collector of sched events looks here to leave those out.
 */
#pragma once

#include "base/base.h"

#define CONTROL_THREAD_NAME "ftrail"
#define CONTROL_START_LIMIT 1024

struct control_start {
    uint32_t creator; /* it is stored before the thread is created */
    uint32_t tid;     /* 0 until the thread runs, and UINT32_MAX if it never does */
};

struct control_starts {
    uint32_t count;
    struct control_start items[CONTROL_START_LIMIT];
};

static inline struct control_start *control_starts_add(struct control_starts *starts, uint32_t creator)
{
    struct control_start *start = &starts->items[FETCH_ADD(starts->count, 1) % CONTROL_START_LIMIT];
    STORE(start->tid, 0);
    STORE(start->creator, creator);
    return start;
}

static inline bool control_starts_have(const struct control_starts *starts, struct control_start wanted)
{
    for (size_t i = 0; i < min_u64(LOAD(starts->count), CONTROL_START_LIMIT); i++)
        if (LOAD(starts->items[i].creator) == wanted.creator && LOAD(starts->items[i].tid) == wanted.tid)
            return true;
    return false;
}
