/* Payloads that only an imported log has. They are part of the file format (docs/file-format.md). */
#pragma once

#include "base/base.h"

/* A line of the function tracer that says more than its function and caller. */
#define EVENT_ID_CALL_DETAILS 18

/* The arguments follow, as the kernel printed them between the parentheses, and a NUL. */
struct call_details {
    uint32_t function;
    uint32_t repeats; /* how many calls the record stands for, or 0 for a call of its own */
    uint64_t caller;
    uint64_t since_last; /* how long before the record the last of the repeats was made, or UINT64_MAX */
};

/* A flag of an event's format: its records start with a struct marker_payload. */
#define EVENT_IS_MARKER 0x8000

/* The names of spans and counters are those of functions in these modules. */
#define SPAN_MODULE "span"
#define COUNTER_MODULE "counter"

enum marker_kind {
    MARKER_SPAN_BEGIN,
    MARKER_SPAN_END,
    MARKER_UNENDED_SPAN, /* it begins here, and its end is not in the log */
    MARKER_COUNTER,
    MARKER_REAL_COUNTER,
    /* No file has these two. A reader makes them from the records of spans that ftrail has timed itself. */
    MARKER_WHOLE_SPAN,
    MARKER_MISSED_SPAN,
};

/* One end of a span, which may begin and end on different threads; or a counter's new value. */
struct marker_payload {
    uint32_t text; /* the event's only field: where the marker is, as it was written */
    uint32_t kind;
    uint32_t name;       /* a function's id */
    uint32_t track_name; /* likewise */
    uint32_t track;      /* from 1. A counter has its own, and spans on the same one never overlap */
    uint32_t pid;
    union {
        uint64_t duration; /* both ends of a span have it */
        int64_t integer;
        double real;
    };
};

_Static_assert(sizeof(struct call_details) == 24 && sizeof(struct marker_payload) == 32, "imported layout");
