/* The process-wide variables of runtime/events. */
#pragma once

#include "event/hist/program.h"
#include "event/synthetic/definition.h"
#include "runtime/core/variables.h"
#include "runtime/events/events.h"

#define READER_SHARD_BITS 6

/* Hooks follow these without the lock, so none is ever freed. */
struct synthetic_link {
    struct synthetic_link *next;
    uint64_t key; /* of the definition */
    const struct runtime_event *event;
};

/* Under the runtime's lock. */
struct event_registry {
    struct synthetic_link *first_synthetic;
    struct runtime_event *first;
    bool name_code; /* see events_name_code() */
    /* The end of a span reads this without the lock: the release in register_event() pairs with its acquire.
     */
    struct runtime_event *by_id[EVENT_ID_LIMIT];
    /* Scratch space that is too large for a stack. */
    struct format_buffer buffer;
    struct filter filter;
    struct synthetic_definition synthetic;
};

/* Under the runtime's lock. */
struct span_registry {
    const struct joined_span *joined[SPAN_LIMIT];
    struct format_buffer other; /* scratch space for the format of another process's event */
};

/* One line of dynamic_events. Its pointers lead into the top instance's settings. */
struct defined_probe {
    const char *line;
    struct probe_target target;
    uint64_t key;
    uint32_t reads; /* what it needs of the function's entry, in the bits of struct side_effects */
    bool is_wanted;
};

/* Under the runtime's lock. */
struct probe_registry {
    /* Hooks read the list without the lock: the release in create_point() pairs with points_first(). */
    struct point *first;
    size_t count;
    bool are_wanted;
    struct defined_probe probes[PROBE_LIMIT];
    struct probe_definition definition; /* scratch space */
};

/* The table of a hist trigger, as this process has mapped it. */
struct joined_table {
    uint8_t *start;
    size_t size; /* of the addresses that it may use */
    uint64_t offset;
    uint32_t join_count;
};

/* Under the runtime's lock. */
struct hist_registry {
    struct joined_table tables[INSTANCE_LIMIT][TRIGGER_LIMIT];
    struct hist_compilation compilation; /* scratch space */
};

/* tracepoint_probes.c explains the protocol. */
struct tracepoint_registry {
    /* Changed by atomic addition: probes_enter() and probes_leave() pair with the loads in move_epoch(). */
    struct {
        OWN_CACHE_LINE uint32_t sides[2];
    } readers[1 << READER_SHARD_BITS];

    /* Raised in the child of a fork, which has one thread then, and none of its parent's readers. */
    uint32_t forks;

    /* Changed under the runtime's lock. Readers load `epoch` without it, and either side is safe for them. */
    uint64_t epoch;
    struct tracepoint *first;
    struct probe_list *retired;
};

#define FUNCTION_RANGE_LIMIT 256

struct function_range {
    uint64_t
        key; /* a hash of the filter's operand, or 0 for a free entry. Its release publishes the others */
    uintptr_t start;
    size_t size;
};

/* Changed under the runtime's lock. Filters read them without it. */
struct function_ranges {
    size_t count;
    struct function_range items[FUNCTION_RANGE_LIMIT];
};

struct events_state {
    struct tracepoint_registry tracepoints;

    /* Under the runtime's lock: the loaded modules that were built with <ftrail.h>. */
    struct ftrail_module *modules;

    /*
     * The arguments that return probes need, by shadow stack and depth. The pointer is set once, under the
     * runtime's lock, with a release that pairs with the acquire in arguments_of(). A row belongs to the
     * thread that has its shadow stack.
     */
    struct kept_arguments *kept_arguments;

    struct probe_registry points;
    struct event_registry events;
    struct hist_registry hists;
    struct span_registry spans;
    struct function_ranges function_ranges;
};

RUNTIME_VARIABLE struct events_state events_state;
