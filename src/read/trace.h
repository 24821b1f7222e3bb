/*
 * An open trace: all that describes it, and the source that its records come from when they are replayed. To
 * open one, see input.h for a file of any kind, and live_copy.h or live_trace.h for a live trail.
 */
#pragma once

#include "base/error.h"
#include "format/columns.h"
#include "read/source.h"
#include "read/symbols.h"
#include "read/timeline.h"
#include "shm/max_latency.h"
#include "tracers/tracer.h"

/* Is told now and then how much of the trace has been read. */
typedef void progress_callback(uint64_t done, uint64_t total);

struct trace_stream {
    uint64_t pieces;
    uint64_t accounted; /* its records so far, lost ones included */
    uint64_t lost;
};

/* One of the recordings in a merged trace. */
struct trace_recording {
    struct file_recording head; /* its texts are not safe to print */
    char *command;
};

/* A table of a hist trigger, as event/hist/saved.h describes it. */
struct trace_hist {
    void *bytes;
    size_t size; /* at least that of a struct saved_hist */
};

struct trace {
    char *name;
    struct trace_source *source;
    void (*before_each_piece)(void); /* lets the caller check its use of memory; may be NULL */
    struct trace_index *index;       /* NULL until it is complete; see index/index.h */
    uint64_t interval_records;       /* about how many an interval of the index has */
    struct file_info info;
    char *kernel_release;
    char *command;
    struct file_host host;          /* its texts are empty if not known, and are not safe to print */
    ARRAY(char *) remarks;          /* safe to print */
    struct max_latency max_latency; /* its number is 0 if there is none */
    bool expects_untimed;           /* see CHUNK_CLOCK_COST */
    uint32_t clock_cost;
    struct file_calibration calibration;
    bool keeps_overhead;   /* the caller sets it to have times added up as they were measured */
    bool shows_wall_clock; /* the caller sets it to have timestamps printed so */
    ARRAY(struct file_count) counts;
    ARRAY(struct trace_hist) hists;
    bool has_end;
    struct file_end end;
    struct symbols symbols;
    struct timeline timeline;
    ARRAY(struct trace_stream) streams;
    size_t stack_count;         /* threads that ended with calls open; see trace_stack() */
    ARRAY(uint64_t) shown_from; /* see CHUNK_START; empty if all is shown */
    uint64_t records;
    uint64_t lost; /* records overwritten or dropped */

    /* The rest is for traces that are cut, or that have several files: see read/files/. */
    struct file_identity identity;            /* its `recording` is 0 if the file states none */
    ARRAY(struct file_extent) extents;        /* by stream; see trace_extent() */
    ARRAY(struct file_count) withheld_counts; /* those of the whole recording, if this is only a part of it */
    ARRAY(struct cursor) catalog;             /* the entries, as `symbols` was given them */
    ARRAY(struct trace_recording) recordings; /* empty unless it is merged */
    ARRAY(struct trace *) parts;              /* the traces that it was put together from, which it owns */
    uint64_t missing;                         /* of the lost records, those that lie between its files */
};

/*
 * A source builds its trace with these four: trace_init(), the next two for its chunks, and trace_finish().
 * The trace owns `source`.
 */
void trace_init(struct trace *trace, const char *name, struct trace_source *source);
/* Counts a chunk of records, and the records that are missing before it. */
void trace_count_piece(struct trace *trace, const struct chunk_header *header);
/* Reads a chunk that holds neither records nor a stack, and takes over `bytes`. -EBADMSG if it is malformed.
 */
int trace_describe(struct trace *trace, enum chunk_type type, void *bytes, size_t size);
void trace_finish(struct trace *trace);

/* Adds copies of another trace's tables, whose images get this offset. */
void trace_add_hists(struct trace *trace, const struct trace *other, uint32_t image_offset);

void trace_close(struct trace *trace);

/* Whether a record had been cleared or consumed, and is there only to give later ones their thread. */
static inline bool trace_hides(const struct trace *trace, uint32_t cpu, uint64_t time)
{
    return trace->shown_from.count &&
           time < trace->shown_from.items[min_u64(cpu, trace->shown_from.count - 1)];
}

struct file_extent trace_extent(const struct trace *trace, uint32_t stream);
/* The recording of a merged trace that a thread with this image is in. NULL for any other trace. */
const struct file_recording *trace_recording_of(const struct trace *trace, uint32_t image);
/* Whether it is merged from recordings with sched_switch and others without, whose calls never seem to wait.
 */
bool trace_mixes_switches(const struct trace *trace);

/* Whether that recording has no record after `time`, though others may. */
static inline bool trace_has_ended(const struct trace *trace, uint32_t image, uint64_t time)
{
    return trace->recordings.count && trace_recording_of(trace, image)->last_time <= time;
}

struct stream_costs {
    const struct call_cost *of_calls;  /* by level */
    const struct call_cost *of_values; /* by enum values_kind */
};

/* What the hooks add to the calls in a stream. */
struct stream_costs trace_costs(const struct trace *trace, uint32_t stream);

static inline const struct tracer *trace_tracer(const struct trace *trace)
{
    return tracer_by_number(trace->info.tracer);
}

/* Whether its calls were recorded with their exits. */
static inline bool trace_is_graph(const struct trace *trace)
{
    return trace_tracer(trace)->traits.calls == CALLS_AS_GRAPH;
}

/* Whether times measure anything: the clock "counter" only gives the order. */
static inline bool trace_has_durations(const struct trace *trace)
{
    return trace->info.tick_source != TICKS_COUNTER;
}

/* Whether timestamps print as seconds; TRACE_CLOCK_COUNTER and TRACE_CLOCK_CPU print their ticks. */
static inline bool trace_has_seconds(const struct trace *trace)
{
    return trace_has_durations(trace) && trace->info.clock != TRACE_CLOCK_CPU;
}

/* Reads the saved stack numbered `index`. Returns how many frames it has; 0 if it is damaged. */
size_t trace_stack(struct trace *trace, size_t index, struct shadow_stack *shadow);
