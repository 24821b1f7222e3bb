/*
 * A span is the time from one event to another that has the same key. This file parses its definition:
 *
 *     NAME=END..END [size=ENTRIES]
 *     END: TARGET[(KEY[,KEY]...)] [ARGUMENT]... [if FILTER]
 *
 * In the settings, each target is a pattern of events, each key is a field, and there are no arguments: the
 * tools have turned any function into a probe by then (control/spans.c).
 */
#pragma once

#include "event/event_format.h"
#include "shm/settings.h"

#define SPAN_SYSTEM "span"
#define SPAN_NAME_BYTES 48
#define SPAN_MAX_KEYS 3
/* As in the kernel, the first is the thread's id. */
#define SPAN_THREAD_KEY "common_pid"
#define SPAN_PROCESS_KEY "common_tgid"

enum span_side {
    SPAN_START,
    SPAN_END,
    SPAN_SIDES,
};

struct span_end {
    struct span target;
    size_t key_count; /* 0 stands for the same thread */
    struct span keys[SPAN_MAX_KEYS];
    struct span arguments;
    struct span filter;
};

/* Its texts point into the parsed line. */
struct span_definition {
    struct span name;
    struct span_end ends[SPAN_SIDES];
    uint32_t entries; /* of its table; a power of two */
};

struct span_failure {
    const char *reason;
    const char *at; /* in the line */
};

/* Returns -EINVAL, and fills `failure`, if the line is not a valid definition. */
int span_parse(struct span_definition *definition, struct span line, struct span_failure *failure);

/* Parses the span in one of the settings' SPAN_LIMIT slots. Returns false if the slot is free. */
static inline bool span_in_slot(const struct settings *top, size_t slot, struct span_definition *definition)
{
    return top->spans[slot][0] &&
           span_parse(definition, span_of(top->spans[slot]), &(struct span_failure){0}) == 0;
}

/* A span's own event is never the end of another. */
bool span_end_selects(const struct span_end *end, const struct event_format *format);
/* Whether the event starts or ends any span. */
bool spans_use_event(const struct settings *top, const struct event_format *format);

/* Whether the other end of the span may well occur without this one, because this one has a filter. */
static inline bool span_expects_miss(const struct span_definition *definition, enum span_miss miss)
{
    if (miss == SPAN_NO_START)
        return definition->ends[SPAN_START].filter.length;
    return (miss == SPAN_RESTARTED || miss == SPAN_UNENDED) && definition->ends[SPAN_END].filter.length;
}
