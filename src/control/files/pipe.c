#include "control/files/pipe.h"

#include "base/io.h"
#include "probe/result_types.h"
#include "read/live_trace.h"
#include "shm/collector.h"
#include "views/kernel_pages.h"
#include "views/text/text.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

/*
 * Records leave the rings in batches, and a reader that closes the pipe loses the rest of its batch. So a
 * batch is small, and is filled in short steps.
 */
#define STEP_TICKS (UINT64_C(1) << 14)
#define STEP_COUNTS 256
#define BATCH_BYTES (64 * KB)

struct pipe {
    struct sink sink;
    struct live_trail live;
    unsigned index;
    uint32_t cpu;
    bool is_raw;
    size_t page_bytes; /* of a raw pipe. It stays as it was at the open, since the reader expects that */
    bool has_been_read;
    /* These identify the trace buffer that was read last. A resized copy of it has the same values. */
    uint16_t swap;
    uint64_t created;

    /* These are made anew whenever the settings or the catalog change. */
    struct live_instance *instance;
    struct live_trace *trace;
    struct stepping *stepping;
    struct sink *view;
    bool has_skipped; /* it has skipped a record in the pool that is for another CPU's reader */
    uint64_t shown_from[BUFFER_MAX_CPUS + 1]; /* for each CPU; earlier records have been read before */
    uint64_t read_until[BUFFER_MAX_CPUS + 1]; /* as this pipe last saw or stored them */

    struct output *output; /* writes to a file in memory, which is the queue of what has not been read */
    uint64_t bytes_read;
};

static void take(struct sink *sink, const struct event *event)
{
    struct pipe *pipe = (struct pipe *)sink;
    size_t place = min_u64(event->cpu, pipe->instance->buffer.place.shape.cpus);
    if (event_is_pause(event)) {
        /* It comes with the record that ends it, and has been read if that one has. */
        if (!pipe->is_raw && event->time + event->duration >= pipe->shown_from[place] &&
            cpu_selects(pipe->cpu, event->cpu))
            pipe->view->take(pipe->view, event);
        return;
    }
    if (event->kind != EVENT_THREAD_END) {
        if (event->time < pipe->shown_from[place])
            return;
        if (!cpu_selects(pipe->cpu, event->cpu)) {
            pipe->has_skipped = true;
            return;
        }
        uint64_t end = event_end(event);
        pipe->read_until[place] = max_u64(pipe->read_until[place], end + 1);
    }
    pipe->view->take(pipe->view, event);
}

static void stop_reading(struct pipe *pipe)
{
    if (!pipe->instance)
        return;
    stepping_destroy(pipe->stepping);
    (pipe->is_raw ? kernel_pages_destroy : text_sink_destroy)(pipe->view);
    live_trace_destroy(pipe->trace);
    live_instance_close(pipe->instance);
    pipe->instance = NULL;
}

static int start_reading(struct pipe *pipe, struct error *error)
{
    int result = live_instance_open(&pipe->live, pipe->index, &pipe->instance, error);
    if (result < 0)
        return result;
    result_types_publish(pipe->instance);
    pipe->trace = live_trace_create(pipe->instance, LIVE_FOLLOWS, pipe->cpu);
    struct trace *trace = live_trace_of(pipe->trace);
    pipe->view = pipe->is_raw ? kernel_pages_create(trace, pipe->output, pipe->page_bytes, false)
                              : text_sink_create(trace, info_options(&trace->info), pipe->output);
    pipe->has_skipped = false;
    pipe->stepping = stepping_create(trace, &pipe->sink);
    /*
     * A resize may have copied the trace buffer before this pipe stored its last position there. Store it
     * again, or those records would be read twice.
     */
    const struct trace_buffer *buffer = &pipe->instance->buffer;
    uint16_t swap = instance_choice(pipe->instance->head).swap;
    bool has_same_records = swap == pipe->swap && buffer->place.created.ticks == pipe->created;
    pipe->swap = swap;
    pipe->created = buffer->place.created.ticks;
    for (uint32_t cpu = 0; cpu <= trace->info.cpus; cpu++) {
        uint64_t stored = LOAD(*buffer_read_until(buffer, cpu));
        if (has_same_records && pipe->read_until[cpu] > stored)
            COMPARE_EXCHANGE(*buffer_read_until(buffer, cpu), stored, pipe->read_until[cpu]);
        pipe->shown_from[cpu] = pipe->read_until[cpu] = LOAD(*buffer_read_until(buffer, cpu));
    }
    return 0;
}

int pipe_open(const struct control *control, struct place place, struct pipe **opened, struct error *error)
{
    if (!live_is_changeable(control->live))
        return FAIL(error, EBUSY, "a recording is taking the records of '%s'; read its file, or 'trace'",
                    control->live->name);
    struct pipe *pipe = allocate_zeroed(1, sizeof *pipe);
    pipe->sink.take = take;
    pipe->index = control->instance->index;
    pipe->cpu = place.cpu;
    pipe->is_raw = place.file->flags & FILE_IS_RAW;
    pipe->page_bytes = settings_page_bytes(control->settings);
    pipe->output = output_create(memfd_create("trace_pipe", MFD_CLOEXEC), false);
    int result = live_reopen(&pipe->live, control->live, error);
    if (result == 0 && pipe->output->fd < 0)
        result = FAIL(error, ENOMEM, "cannot make a file in memory");
    if (result == 0 && (live_claim(&pipe->live, pipe->index, CLAIM_PIPE, pipe->cpu) < 0 ||
                        live_claim(&pipe->live, pipe->index, CLAIM_OPEN, ALL_CPUS) < 0))
        result = FAIL(error, EBUSY, "another reader has trace_pipe open; end it first, or read 'trace'");
    if (result == 0)
        result = start_reading(pipe, error);
    if (result < 0)
        pipe_close(pipe);
    else
        *opened = pipe;
    return result;
}

void pipe_close(struct pipe *pipe)
{
    stop_reading(pipe);
    int fd = pipe->output->fd;
    output_destroy(pipe->output);
    close_pointed_to(&fd);
    live_close(&pipe->live);
    free(pipe);
}

/* Only a clear of the trace moves a position that this pipe has stored. */
static bool was_cleared(const struct pipe *pipe)
{
    for (uint32_t cpu = 0; cpu <= pipe->instance->buffer.place.shape.cpus; cpu++)
        if (cpu_selects(pipe->cpu, cpu) &&
            LOAD(*buffer_read_until(&pipe->instance->buffer, cpu)) != pipe->read_until[cpu])
            return true;
    return false;
}

static uint64_t queued(const struct pipe *pipe)
{
    return (uint64_t)lseek(pipe->output->fd, 0, SEEK_CUR) +
           (uint64_t)(pipe->output->end - pipe->output->bytes) - pipe->bytes_read;
}

/* Moves a batch of records from the rings to the queue. It fails if the instance is gone. */
static int fill(struct pipe *pipe)
{
    /*
     * Take the time before checking the catalog. Every record up to this time then has its names in the
     * catalog that is checked.
     */
    uint64_t limit = pipe->instance ? live_instance_now(pipe->instance) - 1 : 0;
    struct error unused;
    if (!pipe->instance || live_trace_is_stale(pipe->trace) || was_cleared(pipe)) {
        struct clock_plan clock =
            pipe->instance ? pipe->instance->buffer.place.clock : (struct clock_plan){0};
        stop_reading(pipe);
        int result = start_reading(pipe, &unused);
        if (result < 0)
            return result;
        limit = memcmp(&clock, &pipe->instance->buffer.place.clock, sizeof clock) == 0 ? limit : 0;
    }
    struct instance_head *head = pipe->instance->head;
    uint64_t written_until = collector_horizon(head);
    limit = min_u64(limit, written_until);
    uint32_t cpus = pipe->instance->buffer.place.shape.cpus;
    uint64_t before[BUFFER_MAX_CPUS + 1];
    memcpy(before, pipe->read_until, (cpus + 1) * sizeof *before);
    uint64_t dropped = live_instance_dropped(pipe->instance);
    live_trace_keep_time(pipe->trace);
    uint64_t step = trace_has_durations(live_trace_of(pipe->trace)) ? STEP_TICKS : STEP_COUNTS;
    bool has_more = true;
    while (has_more && pipe->output->end - pipe->output->bytes < (ptrdiff_t)BATCH_BYTES) {
        const char *end = pipe->output->end;
        has_more = stepping_advance(pipe->stepping, step, limit, written_until);
        /* The output has been flushed, so the batch is large enough. */
        if (pipe->output->end < end)
            break;
    }
    if (pipe->is_raw)
        kernel_pages_flush(pipe->view);
    output_flush(pipe->output);
    live_trace_consume(pipe->trace, pipe->stepping, !pipe->has_skipped);
    for (uint32_t cpu = 0; cpu <= cpus; cpu++)
        if (pipe->read_until[cpu] != before[cpu])
            COMPARE_EXCHANGE(*buffer_read_until(&pipe->instance->buffer, cpu), before[cpu],
                             pipe->read_until[cpu]);
    if (!has_more && pipe->cpu == ALL_CPUS)
        STORE(head->dropped_seen, dropped);
    return 0;
}

ssize_t pipe_read(struct pipe *pipe, void *bytes, size_t size)
{
    if (!queued(pipe)) {
        pipe->bytes_read = 0;
        lseek(pipe->output->fd, 0, SEEK_SET);
        bool was_on = LOAD(pipe->live.trail.header->instances[pipe->index].on);
        struct stat status;
        if (fill(pipe) < 0 || (!queued(pipe) && ((pipe->has_been_read && !was_on && !pipe->is_raw) ||
                                                 fstat(pipe->live.fd, &status) < 0 || !status.st_nlink)))
            return 0;
    }
    if (pipe->output->failure)
        return pipe->output->failure;
    if (!queued(pipe))
        return -EAGAIN;
    /* Readers of pages expect one at a time. */
    size = min_u64(min_u64(size, queued(pipe)),
                   pipe->is_raw ? pipe->page_bytes - pipe->bytes_read % pipe->page_bytes : size);
    int result = read_all_at(pipe->output->fd, pipe->bytes_read, size, bytes);
    pipe->bytes_read += size;
    pipe->has_been_read |= size > 0;
    return result < 0 ? result : (ssize_t)size;
}

bool pipe_poll(struct pipe *pipe)
{
    if (pipe->cpu != ALL_CPUS && pipe->instance && !queued(pipe)) {
        struct error unused;
        if (live_trace_is_stale(pipe->trace)) {
            stop_reading(pipe);
            if (start_reading(pipe, &unused) < 0)
                return true;
        }
        if (LOAD(pipe->instance->head->on) && !live_instance_is_filled(pipe->instance, pipe->cpu))
            return false;
    }
    return pipe_read(pipe, NULL, 0) != -EAGAIN;
}
