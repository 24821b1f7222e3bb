/*
 * The subject (subject.c) runs with the real runtime, in a small trail of its own. A call's cost is how much
 * longer a traced round takes than the plain round just before it. The median of those differences ignores
 * the rounds that met an interrupt, a page fault or a cold cache, and unlike the least it is what a call
 * usually costs. Rounds of empty calls show which part of that cost lies between a call's own two timestamps.
 * Other rounds of empty calls have values, and show what each kind of those adds.
 */
#include "record/calibration/calibration.h"

#include "base/io.h"
#include "collect/supervisor.h"
#include "launch/launch.h"
#include "launch/preload.h"
#include "probe/signatures.h"
#include "read/call_values.h"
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
#define RING_KB_FOR_VALUES 512 /* more */
#define REQUEST_CHECK_MS 10
#define TIMEOUT_MS 5000
/* With fewer records, the hooks have taken less than a tenth of a millisecond. */
#define RECORDS_WORTH_CALIBRATING 4000
/* A run takes about a hundredth of this, and a long recording can afford several. */
#define RECORDING_NS_PER_RUN NS_PER_S
#define MOST_RUNS 8
#define CALLS_IN_ROUND (CALIBRATION_KINDS * CALIBRATION_REPEATS)

#define VALUES_PREFIX "values_"

/* Each function is called in a round that has the rest of its name. */
static const struct given_signature signatures[VALUES_KINDS + 1] = {
    [ARGUMENTS_IN_REGISTERS] = {VALUES_PREFIX "arguments", "a=$arg1:x64 b=$arg2:s32 c=$arg3:s32", NULL},
    [RESULT_IN_REGISTER] = {VALUES_PREFIX "result", NULL, "retval=$retval:x64"},
    [ARGUMENTS_FETCHED] = {VALUES_PREFIX "fetched_arguments", "a=+0($arg1):u64 b=$arg2:s32 c=$arg3:s32",
                           NULL},
    [RESULT_FETCHED] = {VALUES_PREFIX "fetched_result", NULL, "retval=+0($retval):u64"},
};

/* For one kind of rings. */
struct measured_costs {
    struct call_cost of_calls[COSTED_LEVELS];
    struct call_cost of_values[VALUES_KINDS];
};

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
    double fetching;      /* what this round's records of values say that they took */
    double empty_inside;  /* the time in the last empty round's calls */
    double empty_outside; /* and around them */
    struct readings values_inside[VALUES_KINDS];
    struct readings values_outside[VALUES_KINDS];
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

static void take_values_round(struct calibration_pass *pass, const char *name, const struct event *round)
{
    double inside = (double)(round->duration - round->self);
    double outside = (double)round->self;
    if (strcmp(name, "empty_round") == 0) {
        pass->empty_inside = inside;
        pass->empty_outside = outside;
    }
    for (enum values_kind kind = 0; kind < VALUES_KINDS; kind++) {
        if (!span_starts_with(span_of(name), signatures[kind].function + strlen(VALUES_PREFIX)))
            continue;
        *(signatures[kind].result ? &inside : &outside) -= pass->fetching;
        add(&pass->values_inside[kind], (inside - pass->empty_inside) / CALIBRATION_REPEATS);
        add(&pass->values_outside[kind], (outside - pass->empty_outside) / CALIBRATION_REPEATS);
    }
    pass->fetching = 0;
}

static void take(struct sink *sink, const struct event *event)
{
    struct calibration_pass *pass = (struct calibration_pass *)sink;
    if (event->kind != EVENT_EXIT && event->kind != EVENT_CALL)
        return;
    const char *name = symbols_label(pass->symbols, event->function)->text;
    if (!strstr(name, "_round")) {
        pass->timed_calls += !(event->flags & EVENT_UNTIMED);
        struct value_records records = call_values_of(event).records;
        pass->fetching += records.arguments ? value_record_fetch_ticks(records.arguments) : 0;
        pass->fetching += records.result ? value_record_fetch_ticks(records.result) : 0;
        return;
    }
    take_values_round(pass, name, event);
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

static int measure(const struct live_instance *instance, struct measured_costs *costs, struct error *error)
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
    costs->of_calls[LEVEL_TIMED] = cost_of(median(pass.timed_cost), inside_share);
    /* An untimed call's time is estimated from timed ones, which leaves all of its cost with its caller. */
    costs->of_calls[LEVEL_UNTIMED] = cost_of(median(pass.untimed_cost), 0);
    for (enum values_kind kind = 0; kind < VALUES_KINDS; kind++)
        costs->of_values[kind] = (struct call_cost){cost_of(median(pass.values_inside[kind]), 1).inside,
                                                    cost_of(median(pass.values_outside[kind]), 0).outside};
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

/* The subject asks once, before it starts. An installed one has no debug information for a collector to read.
 */
static void give_signatures(struct live_instance *instance, int process)
{
    struct signature_requests *requests = &instance->head->signature_requests;
    for (int ms = 0; ms < TIMEOUT_MS && !signatures_answer_with(instance, signatures) &&
                     poll(&(struct pollfd){process, POLLIN, 0}, 1, 0) == 0;
         ms += REQUEST_CHECK_MS)
        futex_wait(&requests->asked, LOAD(requests->answered), REQUEST_CHECK_MS * NS_PER_MS);
}

static int run_subject(struct live_instance *instance, bool with_values, enum ring_kind rings,
                       struct error *error)
{
    char runtime[PATH_MAX];
    int result = launch_find_runtime(runtime, error);
    if (result < 0)
        return result;
    AUTO_FREE char *subject =
        string_format("%.*s/" SUBJECT_FILE, (int)(strrchr(runtime, '/') - runtime), runtime);
    char *arguments[] = {subject, with_values ? "values" : NULL, NULL};
    struct launch launch;
    if ((result = launch_init(&launch, arguments, error)) < 0)
        return result;
    launch.prepare_child = rings == RINGS_OF_POOL ? prepare_for_pool : prepare_for_cpu_rings;
    pid_t child = launch_start(&launch, instance->live, error);
    if (child < 0)
        return child;
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, child, 0);
    if (with_values)
        give_signatures(instance, process);
    if (process >= 0 && poll(&(struct pollfd){process, POLLIN, 0}, 1, TIMEOUT_MS) == 0)
        kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return 0;
}

static int calibrate_rings(const struct settings *recorded, enum ring_kind rings,
                           struct measured_costs *costs, struct error *error)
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
    bool with_values = settings_record_values(recorded);
    if (with_values) {
        stpcpy(settings->globs[GLOBS_ARGUMENTS], VALUES_PREFIX "*\n");
        settings->buffer_kb += RING_KB_FOR_VALUES;
    }

    struct live_trail live;
    int result = private_trail_create(&draft, &live, "calibration", TRAIL_CALIBRATION, error);
    if (result < 0)
        return result;
    struct live_instance *instance = NULL;
    if ((result = live_instance_open(&live, TOP_INSTANCE, &instance, error)) == 0) {
        /* Stopping the collector is itself a request, which it may leave open. */
        collectors_stop(instance);
        signatures_answer_with(instance, signatures);
        if ((result = run_subject(instance, with_values, rings, error)) == 0)
            result = measure(instance, costs, error);
    }
    private_trail_destroy(&live, instance);
    return result;
}

static void add_shares(struct call_cost *means, const struct call_cost *costs, size_t count, uint32_t runs)
{
    for (size_t i = 0; i < count; i++) {
        means[i].inside += costs[i].inside / runs;
        means[i].outside += costs[i].outside / runs;
    }
}

/* The cost changes with what else the core is running, so the mean of several runs is nearer to the
 * recording's. */
static int calibrate_repeatedly(const struct live_instance *recorded, enum ring_kind rings,
                                struct file_calibration *calibration, struct error *error)
{
    uint64_t age_ns =
        excess_over(clock_ns(CLOCK_MONOTONIC), LOAD(recorded->live->trail.header->waits.origin_ns));
    uint32_t runs =
        age_ns < MOST_RUNS * RECORDING_NS_PER_RUN ? 1 + (uint32_t)(age_ns / RECORDING_NS_PER_RUN) : MOST_RUNS;
    struct measured_costs means = {0};
    for (uint32_t run = 0; run < runs; run++) {
        struct measured_costs costs = {0};
        int result = calibrate_rings(&recorded->settings, rings, &costs, error);
        if (result < 0)
            return result;
        add_shares(means.of_calls, costs.of_calls, COSTED_LEVELS, runs);
        add_shares(means.of_values, costs.of_values, VALUES_KINDS, runs);
    }
    memcpy(calibration->costs[rings], means.of_calls, sizeof means.of_calls);
    memcpy(calibration->value_costs[rings], means.of_values, sizeof means.of_values);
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
            result = calibrate_repeatedly(recorded, rings, calibration, error);
    }
    return result;
}
