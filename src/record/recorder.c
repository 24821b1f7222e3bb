#include "record/recorder.h"

#include "base/io.h"
#include "format/chunk_writer.h"
#include "record/drain.h"
#include "ring/ring_reader.h"
#include "shm/change.h"
#include "shm/growth.h"

#include <poll.h>
#include <sys/syscall.h>

/* How stale the file may be for a program that writes slowly, should the recorder be killed. */
#define FLUSH_INTERVAL_NS (100 * NS_PER_MS)
#define CLOCK_INTERVAL_MAX_NS (10 * NS_PER_S)
/* Until this much time has passed, only the rings that are in use get the rest of their memory. */
#define GROW_ALL_AFTER_NS (3 * NS_PER_S)
#define POLL_MIN_NS (20 * NS_PER_US)
#define POLL_BUSY_NS NS_PER_MS
/* Each poll costs some tens of microseconds, so they grow further apart while little is being written. */
#define POLL_QUIET_NS (8 * NS_PER_MS)
#define QUIET_SUB_BUFFERS 4
/* A thread's untimed calls fill up to two bytes a nanosecond; look twice before they can fill a ring. */
#define POLL_BYTES_PER_NS 4

struct file_sink {
    struct chunk_sink sink;
    struct chunk_writer writer;
};

struct recorder {
    const struct live_instance *instance;
    struct trail *trail;
    const struct trace_buffer *buffer;
    struct file_sink file;
    struct capture *capture;
    struct drain *drain; /* NULL unless records are being streamed */

    uint64_t next_clock_ns;
    uint64_t next_flush_ns;
    uint64_t started_ns;
    uint64_t pause_ns;
    uint64_t sub_buffers_seen;
    bool grown;
};

static int write_chunk(struct chunk_sink *sink, struct chunk_header header, const void *payload, size_t size)
{
    return chunk_write(&((struct file_sink *)sink)->writer, header, payload, size);
}

static void file_sink_init(struct file_sink *file, int fd)
{
    file->sink.put = write_chunk;
    chunk_writer_init(&file->writer, fd);
}

static struct recorder_totals totals_of(const struct file_sink *file, struct capture_totals captured)
{
    return (struct recorder_totals){
        .calls = captured.calls,
        .events = captured.events,
        .records = captured.records,
        .overwritten = captured.overwritten,
        .dropped = captured.dropped,
        .unsaved = captured.unsaved,
        .hists = captured.hists,
        .bytes = LOAD(file->writer.bytes),
        .failure = LOAD(file->writer.failure),
    };
}

struct recorder *recorder_create(const struct live_instance *instance, int fd, bool streams,
                                 const char *command)
{
    struct recorder *recorder = allocate_zeroed(1, sizeof *recorder);
    recorder->instance = instance;
    recorder->trail = &instance->live->trail;
    recorder->buffer = &instance->buffer;
    recorder->started_ns = clock_ns(CLOCK_MONOTONIC);
    file_sink_init(&recorder->file, fd);
    recorder->capture = capture_create(instance, command, streams, &recorder->file.sink);
    if (streams)
        recorder->drain = drain_create(recorder->capture, recorder->buffer, &recorder->file.writer);
    return recorder;
}

void recorder_stop_streaming(struct recorder *recorder)
{
    if (recorder->drain)
        drain_destroy(recorder->drain);
    recorder->drain = NULL;
}

void recorder_destroy(struct recorder *recorder)
{
    recorder_stop_streaming(recorder);
    capture_destroy(recorder->capture);
    chunk_writer_deinit(&recorder->file.writer);
    free(recorder);
}

/* Frees the shadow stacks and the pool rings that dead processes held. */
static void reclaim_from_dead_processes(struct recorder *recorder)
{
    struct trail *trail = recorder->trail;
    for (uint32_t i = 0; i < SHADOW_STACK_COUNT; i++) {
        uint32_t owner = shadow_stack_owner(trail, i);
        if (owner && !owner_is_alive(owner)) {
            capture_stack(recorder->capture, &trail->shadow_stacks[i], false);
            COMPARE_EXCHANGE(trail->header->shadow_stack_owners[i], owner, 0);
        }
    }
    const struct buffer_set *buffers = &recorder->instance->buffers;
    for (const struct trace_buffer *buffer = buffers->items; buffer < buffers->items + buffers->count;
         buffer++) {
        for (uint32_t index = buffer->place.shape.cpus; index < buffer->streams; index++) {
            uint64_t holder = LOAD(buffer_cursor(buffer, index)->holder);
            if ((uint32_t)holder && !owner_is_alive((uint32_t)holder))
                COMPARE_EXCHANGE(buffer_cursor(buffer, index)->holder, holder, 0);
        }
    }
}

static uint64_t choose_pause(struct recorder *recorder)
{
    const struct trace_buffer *buffer = recorder->buffer;
    uint64_t sub_buffers = 0;
    uint64_t least_bytes = UINT64_MAX;
    for (uint32_t index = 0; index < buffer->streams; index++) {
        struct ring ring = buffer_ring(buffer, index);
        uint64_t newest = ring_newest(&ring);
        sub_buffers += newest;
        if (index < buffer->place.shape.cpus || newest)
            least_bytes = min_u64(least_bytes,
                                  excess_over(ring.sub_count, LOAD(ring.cursor->unready)) * ring.sub_bytes);
    }
    bool is_quiet = sub_buffers - recorder->sub_buffers_seen < QUIET_SUB_BUFFERS;
    recorder->sub_buffers_seen = sub_buffers;
    uint64_t ring_bytes = (uint64_t)buffer->place.shape.sub_bytes * buffer->place.shape.subs_per_cpu;
    uint64_t busy_ns = max_u64(min_u64(ring_bytes / POLL_BYTES_PER_NS, POLL_BUSY_NS), POLL_MIN_NS);
    uint64_t quiet_ns =
        min_u64(min_u64(2 * recorder->pause_ns, POLL_QUIET_NS), least_bytes / POLL_BYTES_PER_NS);
    return recorder->pause_ns = is_quiet ? max_u64(busy_ns, quiet_ns) : busy_ns;
}

uint64_t recorder_poll(struct recorder *recorder)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    /* The clock's reference points come quickly at first, so that even a file cut early gives its rate. */
    if (now >= recorder->next_clock_ns)
        recorder->next_clock_ns = now + min_u64(capture_clock(recorder->capture), CLOCK_INTERVAL_MAX_NS);
    bool flush = now >= recorder->next_flush_ns;
    if (flush) {
        recorder->next_flush_ns = now + FLUSH_INTERVAL_NS;
        capture_epochs(recorder->capture);
        reclaim_from_dead_processes(recorder);
    }
    enum growth growth = GROWTH_DONE;
    if (!recorder->grown)
        growth = growth_continue(recorder->trail, recorder->buffer,
                                 now - recorder->started_ns > GROW_ALL_AFTER_NS);
    recorder->grown = growth == GROWTH_DONE;
    if ((recorder->drain && drain_poll(recorder->drain, flush)) || growth == GROWTH_BUSY)
        return 0;
    if (!recorder->drain && recorder->grown)
        return FLUSH_INTERVAL_NS;
    return choose_pause(recorder);
}

void recorder_take_history(struct recorder *recorder, const struct history *history)
{
    capture_use_history(recorder->capture, history);
}

void recorder_save_calibration(struct recorder *recorder, const struct file_calibration *calibration)
{
    if (!calibration_is_empty(calibration))
        chunk_write(&recorder->file.writer, (struct chunk_header){.type = CHUNK_CALIBRATION}, calibration,
                    sizeof *calibration);
}

void recorder_finish(struct recorder *recorder, enum program_ending ending, uint32_t code)
{
    recorder_stop_streaming(recorder);
    capture_finish(recorder->capture, ending, code);
}

struct recorder_totals recorder_totals(const struct recorder *recorder)
{
    return totals_of(&recorder->file, capture_totals(recorder->capture));
}

/* An orphan stays a zombie for as long as its new parent likes, which in a container may be for ever. */
static bool is_zombie(uint32_t pid)
{
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    return process >= 0 && poll(&(struct pollfd){process, POLLIN, 0}, 1, 0) > 0;
}

enum writers recorder_find_writers(const struct recorder *recorder)
{
    enum writers writers = WRITERS_GONE;
    for (uint32_t i = 0; i < SHADOW_STACK_COUNT; i++) {
        uint32_t owner = shadow_stack_owner(recorder->trail, i);
        if (owner & OWNER_IS_FOREIGN)
            writers = WRITERS_FOREIGN;
        else if (owner && owner_is_alive(owner) && !is_zombie(owner))
            return WRITERS_ALIVE;
    }
    return writers;
}

struct recorder_totals recorder_copy(const struct live_instance *instance, int fd, const char *name)
{
    struct file_sink file;
    file_sink_init(&file, fd);
    struct recorder_totals totals = totals_of(&file, capture_instance(instance, name, &file.sink));
    chunk_writer_deinit(&file.writer);
    return totals;
}

struct recorder_totals recorder_copy_history(const struct live_instance *instance,
                                             const struct history *history, uint64_t until, int fd,
                                             const char *command, const char *cause)
{
    struct file_sink file;
    file_sink_init(&file, fd);
    struct recorder_totals totals =
        totals_of(&file, capture_snapshot(instance, history, until, command, cause, &file.sink));
    chunk_writer_deinit(&file.writer);
    return totals;
}
