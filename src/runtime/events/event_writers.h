/* The functions that a site calls while its event is on. All of them are safe in a signal handler. */
#pragma once

#include "runtime/events/events.h"
#include "runtime/unwind/stack_records.h"

/* Returns the cheapest writer that serves the event's listeners and filters as they are now. */
ftrail_writer *event_choose_writer(struct runtime_event *event);

/* Serves any event. */
ftrail_writer event_write_anywhere;
/* Writes to one instance, when the assembly's fast path cannot. */
void event_write_slowly(const struct ftrail_site *site, void *record, size_t size, unsigned instance);
/* Whether this is the writer that never looks at its record. */
bool event_writer_only_counts(ftrail_writer *write);

/* What an event that the runtime generates takes over from the event that has caused it. */
struct event_origin {
    const struct stack_start *stack;
    unsigned nesting; /* as in struct firing */
    /* If not 0, the record has this id. Its format is one that this process lacks, and extends the event's.
     */
    uint16_t other_id;
};

/*
 * Whether the nesting and the stack leave room to generate a record of this size. If not, the record is
 * counted as lost.
 */
bool event_may_generate(struct event_origin origin, size_t size);
/* Like event_write_anywhere(). As a site's, the record must have room for its size rounded up to 8. */
void event_write_generated(const struct runtime_event *event, void *record, size_t size,
                           struct event_origin origin);
/* Writes a record with another id to each instance that records `event`, with no filter or trigger. */
void event_write_beside(const struct runtime_event *event, uint16_t id, const void *record, size_t size);
