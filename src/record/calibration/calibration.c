/*
 * The subject (subject.c) runs with the real runtime, in a small trail of its own. A call's cost is how much
 * longer a traced round takes than the plain round just before it. The median of those differences ignores
 * the rounds that met an interrupt, a page fault or a cold cache, and unlike the least it is what a call
 * usually costs. Rounds of empty calls show which part of that cost lies between a call's own two timestamps.
 */
#include "record/calibration/calibration.h"

#include "base/io.h"
#include "launch/launch.h"
#include "launch/preload.h"
#include "read/live_copy.h"
#include "read/replay.h"
#include "record/calibration/rounds.h"
#include "record/private_trail.h"
#include "ring/ring_reader.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define SUBJECT_FILE "ftrail-calibrate"
#define RING_KB 256
#define RING_KB_WITH_RESULTS 768
#define TIMEOUT_MS 5000
/* With fewer records, the hooks have taken less than a tenth of a millisecond. */
#define RECORDS_WORTH_CALIBRATING 4000
/* A run takes about a hundredth of this, and a long recording can afford several. */
#define RECORDING_NS_PER_RUN NS_PER_S
#define MOST_RUNS 8
#define CALLS_IN_ROUND (CALIBRATION_KINDS * CALIBRATION_REPEATS)

/* A value for each round that has ended. Times are in ticks. */
struct readings {
    double values[CALIBRATION_ROUNDS];
    size_t count;
};

struct calibration_pass {
    struct sink sink;
    struct symbols *symbols;
    double plain;       /* the last plain round's duration */
    double timed_calls; /* in this round so far */
    struct readings timed_cost;
    struct readings untimed_cost;
    struct readings inside_share;
};

static void add(struct readings *readings, double value)
{
    if (readings->count < COUNT_OF(readings->values))
        readings->values[readings->count++] = value;
}

static int compare_values(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* It is never negative. */
static double median(struct readings readings)
{
    qsort(readings.values, readings.count, sizeof *readings.values, compare_values);
    return readings.values[readings.count / 2] > 0 ? readings.values[readings.count / 2] : 0;
}

static void take(struct sink *sink, const struct event *event)
{
    struct calibration_pass *pass = (struct calibration_pass *)sink;
    if (event->kind != EVENT_EXIT && event->kind != EVENT_CALL)
        return;
    const char *name = symbols_label(pass->symbols, event->function)->text;
    if (!strstr(name, "_round")) {
        pass->timed_calls += !(event->flags & EVENT_UNTIMED);
        return;
    }
    double duration = (double)event->duration;
    double added = duration - pass->plain;
    double untimed_calls = CALLS_IN_ROUND - pass->timed_calls;
    if (strcmp(name, "plain_round") == 0)
        pass->plain = duration;
    else if (strcmp(name, "timed_round") == 0 && untimed_calls == 0)
        add(&pass->timed_cost, added / CALLS_IN_ROUND);
    else if (strcmp(name, "empty_round") == 0 && duration > 0)
        add(&pass->inside_share, 1 - (double)event->self / duration);
    /* Some calls of an untimed function are timed, as a sample. */
    else if (strcmp(name, "untimed_round") == 0 && untimed_calls > 0)
        add(&pass->untimed_cost, (added - pass->timed_calls * median(pass->timed_cost)) / untimed_calls);
    pass->timed_calls = 0;
}

static struct call_cost cost_of(double ticks, double inside_share)
{
    double whole =
        ticks < CALL_COST_MAX_TICKS ? ticks * CALL_COST_PARTS : CALL_COST_MAX_TICKS * CALL_COST_PARTS;
    return (struct call_cost){(uint32_t)(whole * inside_share), (uint32_t)(whole * (1 - inside_share))};
}

static int measure(const struct live_instance *instance, struct call_cost costs[COSTED_LEVELS],
                   struct error *error)
{
    struct trace trace;
    trace_open_live_copy(&trace, instance);
    struct calibration_pass pass = {.sink.take = take, .symbols = &trace.symbols};
    replay(&trace, ALL_TIME, &pass.sink, NULL);
    bool is_whole = !trace.lost && pass.timed_cost.count == CALIBRATION_ROUNDS;
    trace_close(&trace);
    if (!is_whole)
        return FAIL(error, EIO, "the trace of " SUBJECT_FILE " is not complete");
    double inside_share = median(pass.inside_share);
    costs[LEVEL_TIMED] = cost_of(median(pass.timed_cost), inside_share);
    /* An untimed call's time is estimated from timed ones, which leaves all of its cost with its caller. */
    costs[LEVEL_UNTIMED] = cost_of(median(pass.untimed_cost), 0);
    return 0;
}

/* The user's own libraries are meant for the recorded program. */
static void prepare_for_cpu_rings(void)
{
    unsetenv(PRELOAD_VARIABLE);
    unsetenv("GLIBC_TUNABLES");
}

static void prepare_for_pool(void)
{
    prepare_for_cpu_rings();
    setenv("GLIBC_TUNABLES", "glibc.pthread.rseq=0", true);
}

static int run_subject(const struct live_trail *live, enum ring_kind rings, struct error *error)
{
    char runtime[PATH_MAX];
    int result = launch_find_runtime(runtime, error);
    if (result < 0)
        return result;
    AUTO_FREE char *subject =
        string_format("%.*s/" SUBJECT_FILE, (int)(strrchr(runtime, '/') - runtime), runtime);
    char *arguments[] = {subject, NULL};
    struct launch launch;
    if ((result = launch_init(&launch, arguments, error)) < 0)
        return result;
    launch.prepare_child = rings == RINGS_OF_POOL ? prepare_for_pool : prepare_for_cpu_rings;
    pid_t child = launch_start(&launch, live, error);
    if (child < 0)
        return child;
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, child, 0);
    if (process >= 0 && poll(&(struct pollfd){process, POLLIN, 0}, 1, TIMEOUT_MS) == 0)
        kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return 0;
}

static int calibrate_rings(const struct settings *recorded, enum ring_kind rings,
                           struct call_cost costs[COSTED_LEVELS], struct error *error)
{
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    struct settings *settings = draft.settings;
    settings->tracer = recorded->tracer;
    settings->clock = recorded->clock;
    settings->options |= recorded->options & (OPTION_GRAPH_RETVAL | OPTION_GRAPH_RETVAL_HEX);
    settings->buffer_kb = settings->options & OPTION_GRAPH_RETVAL ? RING_KB_WITH_RESULTS : RING_KB;
    stpcpy(settings->globs[GLOBS_NOTRACE], "plain_work_*\n");
    stpcpy(settings->globs[GLOBS_UNTIMED], "untimed_work_*\n");

    struct live_trail live;
    int result = private_trail_create(&draft, &live, "calibration", TRAIL_CALIBRATION, error);
    if (result < 0)
        return result;
    struct live_instance *instance = NULL;
    if ((result = run_subject(&live, rings, error)) == 0 &&
        (result = live_instance_open(&live, TOP_INSTANCE, &instance, error)) == 0)
        result = measure(instance, costs, error);
    private_trail_destroy(&live, instance);
    return result;
}

/* The cost changes with what else the core is running, so the mean of several runs is nearer to the
 * recording's. */
static int calibrate_repeatedly(const struct live_instance *recorded, enum ring_kind rings,
                                struct call_cost means[COSTED_LEVELS], struct error *error)
{
    uint64_t age_ns =
        excess_over(clock_ns(CLOCK_MONOTONIC), LOAD(recorded->live->trail.header->waits.origin_ns));
    uint32_t runs =
        age_ns < MOST_RUNS * RECORDING_NS_PER_RUN ? 1 + (uint32_t)(age_ns / RECORDING_NS_PER_RUN) : MOST_RUNS;
    struct call_cost sums[COSTED_LEVELS] = {0};
    for (uint32_t run = 0; run < runs; run++) {
        struct call_cost costs[COSTED_LEVELS] = {0};
        int result = calibrate_rings(&recorded->settings, rings, costs, error);
        if (result < 0)
            return result;
        for (int level = 0; level < COSTED_LEVELS; level++) {
            sums[level].inside += costs[level].inside / runs;
            sums[level].outside += costs[level].outside / runs;
        }
    }
    memcpy(means, sums, sizeof sums);
    return 0;
}

static uint64_t count_records(const struct live_instance *instance, enum ring_kind rings)
{
    uint64_t records = 0;
    for (uint32_t i = 0; i < instance->buffers.count; i++) {
        const struct trace_buffer *buffer = &instance->buffers.items[i];
        for (uint32_t stream = 0; stream < buffer->streams; stream++) {
            struct ring ring = buffer_ring(buffer, stream);
            if (ring_kind_of(stream, buffer->place.shape.cpus) == rings)
                records += ring_count(&ring, &(uint64_t){0});
        }
    }
    return records;
}

int calibrate(const struct live_instance *recorded, struct file_calibration *calibration, struct error *error)
{
    *calibration = (struct file_calibration){0};
    const struct settings *settings = &recorded->settings;
    /* Under a threshold, most of the cost is that of calls which leave no record. */
    if (settings->tracer.calls != CALLS_AS_GRAPH || settings->thresh_ns ||
        recorded->buffer.place.clock.source == TICKS_COUNTER)
        return 0;
    int result = 0;
    for (enum ring_kind rings = 0; rings < RING_KINDS && result == 0; rings++) {
        /* Collectors write to the pool too. */
        bool may_have_calls = rings == RINGS_OF_CPUS || LOAD(recorded->live->trail.header->needs_pool);
        if (may_have_calls && count_records(recorded, rings) >= RECORDS_WORTH_CALIBRATING)
            result = calibrate_repeatedly(recorded, rings, calibration->costs[rings], error);
    }
    return result;
}
