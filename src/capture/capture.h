/*
 * Turns what an instance of a live trail holds into the chunks of a trace (format/format.h): its description,
 * its catalog, the pieces of its rings and its threads' stacks. The chunks go to a sink, uncompressed. The
 * recorder's sink writes them to a file, and the reader's keeps them in memory, so both see the same trace.
 */
#pragma once

#include "capture/history.h"
#include "format/columns.h"
#include "format/format.h"

struct chunk_sink {
    /*
     * `header` has the type and, for records, their stream and counts. `payload` is valid only during the
     * call. Returns 0 or a negative errno.
     */
    int (*put)(struct chunk_sink *sink, struct chunk_header header, const void *payload, size_t size);
};

struct capture_totals {
    uint64_t calls;
    uint64_t events;
    uint64_t records;
    uint64_t overwritten; /* records that were gone before they were read */
    uint64_t dropped;     /* records that writers found no room for */
    uint64_t unsaved;     /* records that were read, but that the sink failed to take */
    uint64_t hists;
};

/* The tracer, clock and options of the instance, as a trace states them. */
struct file_info capture_info(const struct live_instance *instance);

/* A sentence on when and for how long writers have waited for the recorder, or NULL. The caller frees it. */
char *capture_describe_waits(const struct live_instance *instance);

/*
 * Captures what the instance holds now, except what has been cleared or consumed. It changes nothing in the
 * rings, and writers go on meanwhile.
 */
struct capture_totals capture_instance(const struct live_instance *instance, const char *name,
                                       struct chunk_sink *sink);
/* Captures one snapshot of a recording: the part of `history` that ends at the time `until`. */
struct capture_totals capture_snapshot(const struct live_instance *instance, const struct history *history,
                                       uint64_t until, const char *command, const char *cause,
                                       struct chunk_sink *sink);

/* A capture in steps, for a recording. */
struct capture;

/*
 * Sends the trace's description. A capture that `consumes` tells writers how far it has read. `instance` and
 * `sink` must outlive the capture.
 */
struct capture *capture_create(const struct live_instance *instance, const char *command, bool consumes,
                               struct chunk_sink *sink);
void capture_destroy(struct capture *capture);

/* Sends the suspends and the steps of the wall clock that have been logged since the last call. */
void capture_epochs(struct capture *capture);
/* Sends those, and a reference point for the clock. Returns the age of the trace buffer in nanoseconds. */
uint64_t capture_clock(struct capture *capture);
/* Sends the catalog's new entries. */
void capture_catalog(struct capture *capture);

/*
 * For a caller that saves records by itself, these three may be called on any thread. Calls of the first two
 * for one stream must not overlap. The first copies the oldest unread piece of the sub-buffers up to number
 * `last`, and gives the header for its chunk; it returns false if there is none. The third adds that piece to
 * the totals.
 */
bool capture_take_piece(struct capture *capture, uint32_t index, uint64_t last, struct ring_piece *piece,
                        struct chunk_header *header);
uint64_t capture_last_finished(const struct capture *capture, uint32_t index);
void capture_count_piece(struct capture *capture, const struct chunk_header *header,
                         struct record_counts counts, bool is_saved);

/* Sends the calls that are open on a shadow stack, if there are any. */
void capture_stack(struct capture *capture, const struct shadow_stack *shared, bool even_if_exiting);
/* Makes capture_finish() take the records from `history`, rather than from the rings. */
void capture_use_history(struct capture *capture, const struct history *history);
/* Sends the remaining records, the stacks and the end of the trace. */
void capture_finish(struct capture *capture, enum program_ending ending, uint32_t code);

struct capture_totals capture_totals(const struct capture *capture);

/* The process that uses the shadow stack numbered `index`, or 0 if that is free or not yet set up. */
static inline uint32_t shadow_stack_owner(const struct trail *trail, uint32_t index)
{
    uint32_t owner = LOAD(trail->header->shadow_stack_owners[index]);
    return owner == OWNER_NOT_READY ? 0 : owner;
}
