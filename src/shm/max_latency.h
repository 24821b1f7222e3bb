/*
 * The worst delay that a latency tracer has seen. The thread that meets a new maximum notes it here, and
 * swaps the trace buffers, so that the delay's records are kept.
 */
#pragma once

#include "ring/record.h"

#define MAX_LATENCY_NOTES 8

/* Saved trails keep it as it is. */
struct max_latency {
    uint32_t number; /* from 1; 0 while it is written, so max_latency_read() loads it before and after */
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

_Static_assert(sizeof(struct max_latency) == 80, "file layout");

struct instance_head;
struct trigger_context;

/* Raises tracing_max_latency to `ns`, and returns whether it was lower. */
bool max_latency_raise(struct instance_head *head, uint64_t ns);
/* Whether `ns` reaches tracing_thresh or, if that is 0, exceeds tracing_max_latency. It raises the latter. */
bool max_latency_is_new(const struct trigger_context *context, uint64_t ns);
/* Fills in how `note->tid` is scheduled. A system call; -ESRCH if the thread is gone. */
int max_latency_describe_thread(struct max_latency *note);
void max_latency_keep(const struct trigger_context *context, const struct max_latency *note);

/* False if there is none. */
bool max_latency_read(const struct trigger_context *context, struct max_latency *note);
