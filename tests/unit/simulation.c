#include "simulation.h"

#include "event/builtin_events.h"
#include "format/columns.h"
#include "ring/encode.h"
#include "unit.h"

#define THREADS 4
#define MOST_DEPTH 14
#define COLLECTOR BUILDER_CPUS
/* Small sub-buffers make many chunks of few records. */
#define SUB_BUFFER_WORDS 160
#define SWITCH_ID FIRST_EVENT_ID
#define OTHER_ID (FIRST_EVENT_ID + 1)

struct simulated_call {
    uint32_t function; /* with RECORD_UNTIMED */
    uint32_t run;
    uint64_t time;
    bool is_inherited;
};

struct simulated_thread {
    struct sync_payload sync;
    uint64_t run_start;
    uint64_t stamp;
    uint32_t stream;
    uint32_t depth;
    uint32_t switches; /* between its own stack and a coroutine's */
    bool is_off_cpu;
    struct simulated_call calls[MOST_DEPTH];
};

struct simulated_ring {
    uint32_t words[2 * SUB_BUFFER_WORDS];
    uint32_t *end;
    uint32_t *saved;
    uint32_t records;
    uint64_t written;
    uint32_t writer; /* whose run is open, or 0 */
    uint64_t run_start;
};

struct simulation {
    struct builder *builder;
    unsigned quirks;
    uint64_t now;
    uint32_t last_id;
    uint32_t to_drop;     /* how many of the collector's next events are lost */
    uint32_t dropped;     /* since its last run began */
    bool lacks_collected; /* the collector's last records have not reached the file, as in one that is cut */
    struct simulated_thread threads[THREADS];
    struct simulated_ring rings[BUILDER_CPUS + 1];
};

static bool happens(const struct simulation *simulation, enum quirk quirk, uint32_t one_in)
{
    return (simulation->quirks & quirk) && !random_below(one_in);
}

static void save(struct simulation *simulation, enum chunk_type type, const void *payload, size_t size)
{
    assert_int_equal(
        chunk_write(&simulation->builder->writer, (struct chunk_header){.type = type}, payload, size), 0);
}

/* The recorder outlines a ring's records, and a reader their columns. Both must come to the same. */
static void save_ring(struct simulation *simulation, uint32_t stream)
{
    static struct outline_builder recorders;
    static struct outline_builder readers;
    static struct column_encoder encoder = {.outline = &recorders};
    struct simulated_ring *ring = &simulation->rings[stream];
    size_t size =
        columns_encode(&encoder, (uint8_t *)ring->saved,
                       (size_t)(ring->end - ring->saved) * sizeof *ring->end, &(struct record_counts){0});
    struct cursor first = outline_finish(&recorders);
    struct cursor second = outline_of_columns(&readers, encoder.out, size);
    assert_int_equal(cursor_left(&first), cursor_left(&second));
    assert_memory_equal(first.at, second.at, cursor_left(&first));
    struct chunk_header header = {.type = CHUNK_RECORDS,
                                  .stream = (uint16_t)stream,
                                  .first_record = ring->written,
                                  .records = ring->records};
    if (ring->end > ring->saved && !(ring->records && happens(simulation, QUIRK_LOSSES, 300)) &&
        !(stream == COLLECTOR && simulation->lacks_collected))
        assert_int_equal(chunk_write(&simulation->builder->writer, header, encoder.out, size), 0);
    ring->written += ring->records;
    ring->records = 0;
    ring->saved = ring->end;
}

/* Returns whether the run of `writer` can go on. */
static bool make_room(struct simulation *simulation, uint32_t stream, uint32_t writer)
{
    struct simulated_ring *ring = &simulation->rings[stream];
    bool is_full = ring->end > ring->words + SUB_BUFFER_WORDS;
    if (is_full || !random_below(150))
        save_ring(simulation, stream);
    if (is_full)
        ring->end = ring->saved = ring->words;
    return !is_full && ring->writer == writer && run_covers(ring->run_start, simulation->now);
}

static void start_run(struct simulation *simulation, uint32_t stream, struct sync_payload sync)
{
    struct simulated_ring *ring = &simulation->rings[stream];
    ring->run_start = sync.time = simulation->now;
    ring->writer = sync.thread;
    ring->end = encode_sync(ring->end, &sync);
}

/* Returns the collector's ring, ready for a record about the thread. */
static struct simulated_ring *collect(struct simulation *simulation, const struct simulated_thread *thread)
{
    struct sync_payload sync = thread->sync;
    sync.thread = thread_id_from_tid(sync.tid);
    sync.run = sync.depth = sync.image = 0;
    sync.dropped = simulation->dropped;
    sync.flags = SYNC_BY_TID;
    if (!make_room(simulation, COLLECTOR, sync.thread) || sync.dropped)
        start_run(simulation, COLLECTOR, sync);
    simulation->dropped = 0;
    return &simulation->rings[COLLECTOR];
}

static void collect_event(struct simulation *simulation, const struct simulated_thread *thread, uint16_t id,
                          int64_t state)
{
    if (!simulation->to_drop && happens(simulation, QUIRK_LOST_SWITCHES, 20))
        simulation->to_drop = 60;
    if (simulation->to_drop) {
        simulation->to_drop--;
        simulation->dropped++;
        return;
    }
    struct switch_record record = {.state = state};
    struct simulated_ring *ring = collect(simulation, thread);
    ring->end =
        encode_event(ring->end, simulation->now, id, &record.previous, sizeof record - FTRAIL_COMMON_BYTES);
    ring->records++;
    simulation->now += 1 + random_below(2000);
}

static void put_wide(struct simulated_ring *ring, uint64_t time, enum wide_type type, uint32_t function,
                     uint64_t value)
{
    ring->end = encode_wide(ring->end, time, type, function, value);
    ring->records += wide_is_counted(type);
}

/* Returns the thread's ring, ready for its next record. */
static struct simulated_ring *prepare(struct simulation *simulation, struct simulated_thread *thread)
{
    struct simulated_ring *ring = &simulation->rings[thread->stream];
    if (make_room(simulation, thread->stream, thread->sync.thread) && ring->run_start == thread->run_start)
        return ring;
    thread->sync.cpu = (uint16_t)thread->stream;
    thread->sync.depth = thread->depth + (thread->sync.flags && thread->sync.run && !random_below(2));
    start_run(simulation, thread->stream, thread->sync);
    if (thread->switches)
        put_wide(ring, simulation->now, WIDE_STACK, 0,
                 (union stack_name){.id = thread->switches % 2 * thread->sync.thread,
                                    .resumes = thread->switches,
                                    .was_intercepted = 1}
                     .word);
    if (thread->stamp && happens(simulation, QUIRK_WAITS, 10))
        put_wide(ring, simulation->now, WIDE_WAITED, 0, (simulation->now - thread->stamp) / 2);
    thread->run_start = thread->stamp = simulation->now;
    thread->sync.run++;
    thread->sync.dropped = 0;
    return ring;
}

static void enter(struct simulation *simulation, struct simulated_thread *thread)
{
    struct simulated_ring *ring = prepare(simulation, thread);
    uint32_t function = 1 + random_below(SIMULATED_FUNCTIONS);
    bool is_untimed = (simulation->quirks & QUIRK_UNTIMED) && function % 3 == 0 && random_below(6);
    thread->stamp = is_untimed ? thread->stamp : simulation->now;
    function |= is_untimed ? RECORD_UNTIMED : 0;
    thread->calls[thread->depth++] =
        (struct simulated_call){function, thread->sync.run, thread->stamp, false};
    ring->end = encode_entry(ring->end, thread->stamp, function);
    ring->records++;
}

static void leave(struct simulation *simulation, struct simulated_thread *thread)
{
    struct simulated_ring *ring = prepare(simulation, thread);
    struct simulated_call call = thread->calls[--thread->depth];
    bool is_late = happens(simulation, QUIRK_LATE_ENDS, 20);
    bool is_short = call.run == thread->sync.run && !is_late;
    thread->stamp = is_short && (call.function & RECORD_UNTIMED) ? thread->stamp : simulation->now;
    enum wide_type late = random_below(2) ? WIDE_INFERRED : WIDE_ABANDONED;
    if (!is_short) {
        put_wide(
            ring, thread->stamp, is_late ? late : WIDE_EXIT, call.function,
            span_make(thread->stamp - call.time, thread->depth | (call.is_inherited ? SPAN_INHERITED : 0)));
        return;
    }
    ring->end = encode_exit(ring->end, thread->stamp);
    ring->records++;
}

static void replace_thread(struct simulation *simulation, struct simulated_thread *thread, uint32_t tid)
{
    struct simulated_thread parent = simulation->threads[0];
    *thread = (struct simulated_thread){
        .sync = {.thread = ++simulation->last_id, .tid = tid, .pid = tid, .image = 1, .name = "worker"}};
    if (!happens(simulation, QUIRK_FORKS, 2))
        return;
    for (; thread->depth < parent.depth; thread->depth++)
        thread->calls[thread->depth] = (struct simulated_call){
            parent.calls[thread->depth].function, UINT32_MAX, parent.calls[thread->depth].time, true};
}

static void end_thread(struct simulation *simulation, struct simulated_thread *thread)
{
    uint32_t how = random_below(4);
    if (how > 1)
        put_wide(prepare(simulation, thread), simulation->now, WIDE_THREAD_END, 0, 0);
    simulation->now++;
    if (how && (simulation->quirks & QUIRK_COLLECTOR)) {
        collect_event(simulation, thread, SWITCH_ID, 1);
        put_wide(collect(simulation, thread), simulation->now, WIDE_THREAD_END, 0, 0);
    }
    replace_thread(simulation, thread,
                   !how || !random_below(4) ? thread->sync.tid : 1000 + simulation->last_id);
}

/* Changes that make the thread start a new run. */
static void disturb(struct simulation *simulation, struct simulated_thread *thread)
{
    if (!random_below(60)) {
        thread->stream = random_below(BUILDER_CPUS);
    } else if (!random_below(3000)) {
        snprintf(thread->sync.name, sizeof thread->sync.name, "name-%u", random_below(5));
    } else if (thread->sync.flags ? !random_below(4) : happens(simulation, QUIRK_HANDLERS, 200)) {
        thread->sync.flags ^= 1 << SYNC_HANDLERS_SHIFT;
    } else if (happens(simulation, QUIRK_LOSSES, 8000)) {
        thread->sync.run++;
        thread->sync.dropped = random_below(3);
        thread->depth -= thread->depth && random_below(2);
    } else if (!thread->depth && happens(simulation, QUIRK_COROUTINES, 300)) {
        thread->switches++;
    } else {
        return;
    }
    thread->run_start = 0;
}

static void step(struct simulation *simulation, struct simulated_thread *thread)
{
    /* Most steps are short, and a few span several slices of a replay. */
    simulation->now += 1 + random_below(random_below(400) ? 100000 : 50000000);
    if (thread->is_off_cpu) {
        if (!random_below(3))
            collect_event(simulation, thread, OTHER_ID, 0);
        collect_event(simulation, thread, SWITCH_ID, SCHED_UNKNOWN);
    }
    thread->is_off_cpu = happens(simulation, QUIRK_COLLECTOR, 60);
    disturb(simulation, thread);
    if (thread->is_off_cpu)
        collect_event(simulation, thread, SWITCH_ID, random_below(2) ? STATE_PREEMPTED : 1);
    else if (thread != simulation->threads && happens(simulation, QUIRK_SHORT_THREADS, 500))
        end_thread(simulation, thread);
    else if (random_below(MOST_DEPTH) >= thread->depth)
        enter(simulation, thread);
    else
        leave(simulation, thread);
}

static void describe(struct simulation *simulation)
{
    for (int i = 0; i < SIMULATED_FUNCTIONS; i++) {
        AUTO_FREE char *name = string_format("f%d", i);
        builder_address(simulation->builder, name);
    }
    save(simulation, CHUNK_HOST, &(struct file_host){.name = "simulated"}, sizeof(struct file_host));
    if (simulation->quirks & QUIRK_CALIBRATION)
        save(simulation, CHUNK_CALIBRATION,
             &(struct file_calibration){.costs = {{{2000001, 5000003}, {700001, 900007}}}},
             sizeof(struct file_calibration));
    if (simulation->quirks & QUIRK_UNTIMED)
        save(simulation, CHUNK_CLOCK_COST, &(uint32_t){100}, sizeof(uint32_t));
    if (!(simulation->quirks & QUIRK_COLLECTOR))
        return;
    static struct format_buffer buffer;
    struct event_format format = builtin_format(BUILTIN_SWITCH, &buffer);
    struct catalog_entry head = {(uint32_t)round_up(sizeof head + format.size, CATALOG_ALIGN), CATALOG_EVENT};
    AUTO_FREE struct catalog_entry *entry = allocate_zeroed(head.size, 1);
    entry[0] = head;
    ((struct catalog_event *)memcpy(entry + 1, format.head, format.size))->id = SWITCH_ID;
    save(simulation, CHUNK_CATALOG, entry, head.size);
}

struct builder *simulate(unsigned quirks, unsigned steps, uint64_t *end)
{
    AUTO_FREE struct simulation *simulation = allocate_zeroed(1, sizeof *simulation);
    *simulation = (struct simulation){
        .builder = builder_create(CALLS_AS_GRAPH), .quirks = quirks, .now = SIMULATION_START};
    describe(simulation);
    for (uint32_t i = 0; i <= COLLECTOR; i++)
        simulation->rings[i].end = simulation->rings[i].saved = simulation->rings[i].words;
    for (uint32_t i = 0; i < THREADS; i++)
        replace_thread(simulation, &simulation->threads[i], 100 + i);
    for (uint32_t running = 0; steps--; running = random_below(30) ? running : random_below(THREADS)) {
        step(simulation, &simulation->threads[running]);
        simulation->lacks_collected |= happens(simulation, QUIRK_COLLECTOR, 2 * steps + 10000);
        running = simulation->threads[running].is_off_cpu ? random_below(THREADS) : running;
    }
    for (uint32_t i = 0; i <= COLLECTOR; i++)
        save_ring(simulation, i);
    simulation->builder->written[0] = simulation->rings[0].written;
    builder_finish(simulation->builder);
    *end = simulation->now;
    return simulation->builder;
}
