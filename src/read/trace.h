/* An open .trail file: everything but its records, which stay on disk until they are replayed. */
#pragma once

#include "format/chunk_reader.h"
#include "format/columns.h"
#include "read/symbols.h"
#include "read/timeline.h"
#include "shm/max_latency.h"

/* Chunks of one stream that lie close enough together to be found by walking from the first. */
struct chunk_series {
    uint64_t offset;
    uint64_t count;
};

struct trace_stream {
    ARRAY(struct chunk_series) series;
    uint64_t chunks;
    uint64_t last_position; /* of its last chunk, among all of the file's */
    uint64_t accounted;
    uint64_t lost;
};

/* Stands in for the file, to follow a live trail. */
struct chunk_source {
    /* The stream's next piece, as columns that last until its next call. NULL if there is none yet. */
    const uint8_t *(*next)(struct chunk_source *source, uint32_t stream, struct chunk_header *header);
};

struct trace {
    char *name;
    struct chunk_reader file;
    struct chunk_source *source; /* or NULL */
    struct file_info info;
    char *kernel_release;
    char *command;
    struct file_host host;          /* its name is empty if it is not known */
    ARRAY(char *) remarks;          /* safe to print */
    struct max_latency max_latency; /* its number is 0 if there is none */
    bool has_end;
    struct file_end end;
    struct symbols symbols;
    struct timeline timeline;
    ARRAY(struct trace_stream) streams;
    ARRAY(uint64_t) stacks;     /* offsets of chunks */
    ARRAY(uint64_t) shown_from; /* see CHUNK_START; empty if all is shown */
    uint64_t chunks;
    uint64_t records;
    uint64_t lost; /* records overwritten or dropped */
};

static inline bool chunk_holds_records(const struct chunk_header *header)
{
    return header->type == CHUNK_RECORDS && header->stream < BUFFER_MAX_STREAMS &&
           header->raw_bytes <= COLUMNS_MAX_BYTES;
}

/* Takes over `fd`, also when it fails. */
int trace_open_fd(struct trace *trace, int fd, const char *name, struct error *error);
void trace_close(struct trace *trace);

/* Whether a record had been cleared or consumed, and is there only to give later ones their thread. */
static inline bool trace_hides(const struct trace *trace, uint32_t cpu, uint64_t time)
{
    return trace->shown_from.count &&
           time < trace->shown_from.items[min_u64(cpu, trace->shown_from.count - 1)];
}

/* Whether times measure anything: the clock "counter" only gives the order. */
static inline bool trace_has_durations(const struct trace *trace)
{
    return trace->info.tick_source != TICKS_COUNTER;
}

/* Whether timestamps print as seconds; "counter" and "x86-tsc" print their ticks. */
static inline bool trace_has_seconds(const struct trace *trace)
{
    return trace_has_durations(trace) && trace->info.clock != TRACE_CLOCK_X86_TSC;
}

/* Reads the saved stack numbered `index`. Returns how many frames it has; 0 if it is damaged. */
size_t trace_stack(struct trace *trace, size_t index, struct shadow_stack *shadow);
