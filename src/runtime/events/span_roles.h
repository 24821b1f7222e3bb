/* Works out which spans an event starts or ends in this process. Call these under the runtime's lock. */
#pragma once

#include "event/span/key.h"
#include "runtime/events/events.h"

/* One span, as this process has mapped it. It is never changed or freed. */
struct joined_span {
    uint64_t key; /* a hash of the join and of the table's place */
    struct span_table table;
    uint16_t missed_id;      /* of the record that says that a span was not timed */
    uint8_t expected_misses; /* a bit for each kind that is no sign of a fault, and so gets no record */
};

/* What one event does for one span. Hooks follow these without a lock, so none is ever changed or freed. */
struct span_role {
    const struct span_role *next;
    const struct joined_span *span;
    struct span_key key;
    const struct filter *filter; /* or NULL */
    /*
     * A span's event that this process has, for its listeners. If this role is an end, it has that end's
     * fields, and is used unless the process knows the format for the very start too.
     */
    const struct runtime_event *event;
    bool is_end;
    struct span_part part; /* of an end */
};

/* Gives the event its roles. Returns whether it has any. */
bool span_roles_update(struct runtime_event *event);
