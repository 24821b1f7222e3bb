/*
 * The recorder's own thread notes how far each ring is full, and then sends the catalog, so that even a cut
 * file has the names for all of its records. Up to those limits, any worker may save a sub-buffer:
 *
 *   copy it, and take a ticket  ->  encode and compress it  ->  wait for the ticket's turn, and write it
 *
 * The middle step is most of the work, and needs no lock, so several workers can serve even one ring. The
 * tickets keep each stream's chunks in order. The recorder's own thread is the first worker. The others start
 * when it falls behind, and sleep while it keeps up. They touch only the rings and the file.
 */
#include "record/drain.h"

#include "base/system_call.h"
#include "format/columns.h"

#include <linux/futex.h>
#include <sched.h>

#define MOST_HELPERS 32
#define HELPER_STACK_BYTES (256 * KB)
/* The recorder's thread has other work, such as giving the rings more memory. */
#define PIECES_PER_POLL 16
/* Each this many sub-buffers that are waiting call for a helper. */
#define PIECES_PER_HELPER 16
/* Once one part in this many of a ring is waiting, speed matters more than the file's size. */
#define HURRY_DIVISOR 2
/* Packing quickly makes more to write. That is no help once writing takes this many times as long as packing.
 */
#define SLOW_OUTPUT_RATIO 4
/* Those times are averaged over about this many chunks. */
#define AVERAGED_CHUNKS 64

struct drained_stream {
    struct ring ring;
    uint64_t limit; /* the last sub-buffer to save. It is stored after the catalog has been sent */
    /* `lock` guards the capture's reader of the ring, and all stores to the rest. */
    pthread_mutex_t lock;
    pthread_cond_t turn_has_moved;
    uint64_t finished; /* the last sub-buffer that has been copied */
    uint32_t tickets;
    uint32_t turn;
};

struct worker {
    struct drain *drain;
    pthread_t thread;
    struct chunk_packer packer;
    uint64_t packing_ns;
    uint64_t writing_ns;
    struct ring_piece piece;
    struct column_encoder encoder;
    struct outline_builder outline;
};

struct drain {
    struct capture *capture;
    struct chunk_writer *file;
    struct drained_stream *streams;
    uint32_t stream_count;
    uint32_t calls_for_help; /* a futex, on which idle helpers wait */
    bool is_ending;
    /* The rest is for the recorder's thread alone. */
    struct worker *own;
    struct worker *helpers[MOST_HELPERS];
    uint32_t helper_count;
    uint32_t most_helpers;
};

static struct worker *worker_create(struct drain *drain)
{
    struct worker *worker = allocate_zeroed(1, sizeof *worker);
    worker->drain = drain;
    chunk_packer_init(&worker->packer, COLUMNS_MAX_BYTES);
    return worker;
}

static void worker_destroy(struct worker *worker)
{
    chunk_packer_deinit(&worker->packer);
    free(worker);
}

static uint64_t backlog_of(const struct drained_stream *stream)
{
    return min_u64(excess_over(LOAD(stream->limit), LOAD(stream->finished)), stream->ring.sub_count);
}

static enum packing choose_packing(const struct worker *worker, const struct drained_stream *stream)
{
    uint64_t ready = excess_over(stream->ring.sub_count, LOAD(stream->ring.cursor->unready));
    bool is_in_a_hurry = backlog_of(stream) > ready / HURRY_DIVISOR;
    return is_in_a_hurry && worker->writing_ns <= SLOW_OUTPUT_RATIO * worker->packing_ns ? PACKING_QUICK
                                                                                         : PACKING_SMALL;
}

static void average_in(uint64_t *sum, uint64_t ns)
{
    *sum += ns - *sum / AVERAGED_CHUNKS;
}

/* Encodes the piece that the worker has copied, and writes it when its turn has come. */
static void save_piece(struct worker *worker, struct chunk_header header, uint32_t ticket)
{
    struct drain *drain = worker->drain;
    struct drained_stream *stream = &drain->streams[header.stream];
    uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    struct record_counts counts;
    worker->encoder.outline = &worker->outline;
    worker->encoder.packs_values = true;
    size_t size = columns_encode(&worker->encoder, worker->piece.bytes, worker->piece.size, &counts);
    struct cursor outline = outline_finish(&worker->outline);
    chunk_pack(&worker->packer, choose_packing(worker, stream), header, worker->encoder.out, size);
    average_in(&worker->packing_ns, clock_ns(CLOCK_MONOTONIC) - began_ns);

    pthread_mutex_lock(&stream->lock);
    while (stream->turn != ticket)
        pthread_cond_wait(&stream->turn_has_moved, &stream->lock);
    pthread_mutex_unlock(&stream->lock);

    began_ns = clock_ns(CLOCK_MONOTONIC);
    int result = chunk_write_packed(drain->file, &worker->packer, outline);
    average_in(&worker->writing_ns, clock_ns(CLOCK_MONOTONIC) - began_ns);
    capture_count_piece(drain->capture, &header, counts, result == 0);

    pthread_mutex_lock(&stream->lock);
    STORE(stream->turn, ticket + 1);
    pthread_mutex_unlock(&stream->lock);
    pthread_cond_broadcast(&stream->turn_has_moved);
}

/* Copies the stream's next piece, up to sub-buffer `last`. If there is one, it must then be saved. */
static bool take_piece(struct worker *worker, uint32_t index, uint64_t last, struct chunk_header *header,
                       uint32_t *ticket)
{
    struct capture *capture = worker->drain->capture;
    struct drained_stream *stream = &worker->drain->streams[index];
    pthread_mutex_lock(&stream->lock);
    bool is_taken = capture_take_piece(capture, index, last, &worker->piece, header);
    STORE(stream->finished, capture_last_finished(capture, index));
    /* A damaged ring may never yield what is left, which must not keep the workers busy. */
    if (!is_taken && stream->finished < last)
        COMPARE_EXCHANGE(stream->limit, last, stream->finished);
    *ticket = stream->tickets;
    STORE(stream->tickets, *ticket + is_taken);
    pthread_mutex_unlock(&stream->lock);
    return is_taken;
}

/* Serves the ring that is fullest, for the number of workers that it has. False if no ring needs any. */
static bool serve_a_ring(struct worker *worker)
{
    const struct drain *drain = worker->drain;
    uint32_t chosen = 0;
    double greatest_need = 0;
    for (uint32_t index = 0; index < drain->stream_count; index++) {
        const struct drained_stream *stream = &drain->streams[index];
        uint64_t backlog = backlog_of(stream);
        if (!backlog)
            continue;
        uint32_t workers = LOAD(stream->tickets) - LOAD(stream->turn);
        double need = (double)backlog / stream->ring.sub_count / (1.0 + workers);
        chosen = need > greatest_need ? index : chosen;
        greatest_need = need > greatest_need ? need : greatest_need;
    }
    if (greatest_need == 0)
        return false;
    struct chunk_header header;
    uint32_t ticket;
    /* Pairs with set_limits(). */
    if (take_piece(worker, chosen, LOAD_ACQUIRE(drain->streams[chosen].limit), &header, &ticket))
        save_piece(worker, header, ticket);
    return true;
}

static void *help(void *context)
{
    struct worker *worker = context;
    struct drain *drain = worker->drain;
    for (;;) {
        /* Pairs with call_for_help(), so that a call after this load ends the wait below at once. */
        uint32_t calls = LOAD_ACQUIRE(drain->calls_for_help);
        while (serve_a_ring(worker))
            continue;
        if (LOAD(drain->is_ending))
            return NULL;
        futex_wait(&drain->calls_for_help, calls, 0);
    }
}

/* If no thread can be had, the workers that there are do it all. */
static void start_helper(struct drain *drain)
{
    struct worker *helper = worker_create(drain);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, HELPER_STACK_BYTES);
    if (pthread_create(&helper->thread, &attributes, help, helper) == 0) {
        drain->helpers[drain->helper_count++] = helper;
    } else {
        worker_destroy(helper);
        drain->most_helpers = drain->helper_count;
    }
    pthread_attr_destroy(&attributes);
}

static void call_for_help(struct drain *drain, uint32_t helpers)
{
    __atomic_fetch_add(&drain->calls_for_help, 1, __ATOMIC_RELEASE);
    SYSTEM_CALL(SYS_futex, (long)&drain->calls_for_help, FUTEX_WAKE, helpers);
}

/* Lets workers save all that is full, and calls as many of them as that takes. */
static void set_limits(struct drain *drain)
{
    uint64_t limits[BUFFER_MAX_STREAMS];
    bool has_moved = false;
    for (uint32_t index = 0; index < drain->stream_count; index++) {
        limits[index] = excess_over(ring_newest(&drain->streams[index].ring), 1);
        has_moved |= limits[index] != LOAD(drain->streams[index].limit);
    }
    if (!has_moved)
        return;
    capture_catalog(drain->capture);
    uint64_t backlog = 0;
    for (uint32_t index = 0; index < drain->stream_count; index++) {
        STORE_RELEASE(drain->streams[index].limit, limits[index]);
        backlog += backlog_of(&drain->streams[index]);
    }
    while (drain->helper_count < min_u64(backlog / PIECES_PER_HELPER, drain->most_helpers))
        start_helper(drain);
    if (backlog >= PIECES_PER_HELPER)
        call_for_help(drain, (uint32_t)(backlog / PIECES_PER_HELPER));
}

static void save_unfilled(struct drain *drain, uint32_t index)
{
    struct chunk_header header;
    uint32_t ticket;
    uint64_t newest = ring_newest(&drain->streams[index].ring);
    if (newest && take_piece(drain->own, index, newest, &header, &ticket)) {
        capture_catalog(drain->capture);
        save_piece(drain->own, header, ticket);
    }
}

bool drain_poll(struct drain *drain, bool unfilled_too)
{
    set_limits(drain);
    int pieces = 0;
    while (pieces < PIECES_PER_POLL && serve_a_ring(drain->own))
        pieces++;
    for (uint32_t index = 0; unfilled_too && index < drain->stream_count; index++)
        save_unfilled(drain, index);
    return pieces == PIECES_PER_POLL;
}

struct drain *drain_create(struct capture *capture, const struct trace_buffer *buffer,
                           struct chunk_writer *file)
{
    struct drain *drain = allocate_zeroed(1, sizeof *drain);
    cpu_set_t cpus;
    *drain = (struct drain){
        .capture = capture,
        .file = file,
        .streams = allocate_zeroed(buffer->streams, sizeof *drain->streams),
        .stream_count = buffer->streams,
        .own = worker_create(drain),
        .most_helpers = sched_getaffinity(0, sizeof cpus, &cpus) < 0
                            ? MOST_HELPERS
                            : (uint32_t)min_u64((uint64_t)CPU_COUNT(&cpus) - 1, MOST_HELPERS),
    };
    for (uint32_t index = 0; index < buffer->streams; index++)
        drain->streams[index] = (struct drained_stream){.ring = buffer_ring(buffer, index),
                                                        .lock = PTHREAD_MUTEX_INITIALIZER,
                                                        .turn_has_moved = PTHREAD_COND_INITIALIZER};
    return drain;
}

void drain_destroy(struct drain *drain)
{
    set_limits(drain);
    STORE(drain->is_ending, true);
    call_for_help(drain, MOST_HELPERS);
    while (serve_a_ring(drain->own))
        continue;
    for (uint32_t i = 0; i < drain->helper_count; i++) {
        pthread_join(drain->helpers[i]->thread, NULL);
        worker_destroy(drain->helpers[i]);
    }
    worker_destroy(drain->own);
    free(drain->streams);
    free(drain);
}
