/*
 * The worst delay that a latency tracer has seen. Whoever meets a new one notes it here, and moves the
 * writers to the other bank, so that its records stay.
 */
#pragma once

#include "ring/record.h"

#define LONGEST_NOTES 8

/* Saved trails keep it as it is. */
struct longest {
    uint32_t number; /* from 1; stored last */
    uint32_t tid;
    uint64_t start; /* both in ticks */
    uint64_t end;
    uint64_t ns;
    uint64_t started_at; /* addresses in `image`, or 0 */
    uint64_t ended_at;
    uint32_t image;
    uint32_t uid;
    int16_t nice;
    uint16_t policy;
    uint16_t rt_priority;
    uint16_t cpu;
    char name[THREAD_NAME_BYTES];
};

_Static_assert(sizeof(struct longest) == 80, "file layout");

struct scene;

/* Whether it passes tracing_thresh, or with none, tracing_max_latency. It raises the latter. */
bool longest_is_news(const struct scene *scene, uint64_t ns);
/* Fills in how `note->tid` is scheduled. A system call; false if the thread is gone. */
bool longest_describe_thread(struct longest *note);
void longest_keep(const struct scene *scene, const struct longest *note);

/* False if there is none. */
bool longest_read(const struct scene *scene, struct longest *note);
