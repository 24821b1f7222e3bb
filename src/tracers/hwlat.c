/*
 * The hardware latency detector. Its collector (collect/hwlat/) spins on the chosen CPUs, and records the
 * gaps in time that it sees. hwlat_detector differs from hwlat only in printing the line of older kernels.
 */
#include "collect/hwlat/hwlat.h"
#include "collect/hwlat/hwlat_collector.h"
#include "collect/supervisor.h"
#include "event/builtin_events.h"
#include "shm/change.h"
#include "tracers/tracer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void init_settings(struct settings *settings)
{
    hwlat_defaults(&settings->hwlat);
}

static int check_settings(const struct settings *settings, struct error *error)
{
    return hwlat_check_times(&settings->hwlat, error);
}

static int check_collector(const struct settings *settings, struct error *error)
{
    return hwlat_check_threads(&settings->hwlat, error);
}

/* Giving up a real-time priority needs no permission. */
static int check_priority(const struct settings *settings, struct error *error)
{
    return settings->hwlat.priority ? check_collector(settings, error) : 0;
}

static void prepare_collector(struct live_instance *instance)
{
    STORE(instance->head->tracer_state,
          hwlat_has_interrupt_detector(&instance->settings.hwlat) ? 0 : HWLAT_IS_BLIND);
}

static const struct tracer_collector collector = {
    .name = "hwlat",
    .check = check_collector,
    .prepare = prepare_collector,
    .run = hwlat_collector_run,
};

/* As in the kernel, the tracer brings a threshold of its own, unless the user has set one. */
static void start(struct settings *settings)
{
    uint64_t earlier_ns = settings->thresh_ns;
    settings->thresh_ns = earlier_ns ? earlier_ns : settings->hwlat.other_thresh_ns;
    settings->hwlat.other_thresh_ns = earlier_ns;
}

/* Gives the earlier threshold back, and remembers the tracer's own for the next time. */
static void stop(struct settings *settings)
{
    uint64_t own_ns = settings->thresh_ns;
    settings->thresh_ns = settings->hwlat.other_thresh_ns;
    settings->hwlat.other_thresh_ns = own_ns;
}

static void remark(const struct live_instance *instance, void (*take)(void *context, const char *sentence),
                   void *context)
{
    if (LOAD(instance->head->tracer_state) & HWLAT_IS_BLIND)
        take(context, HWLAT_BLIND_REMARK);
    if (!live_is_claimed(instance->live, instance->index, CLAIM_TRACER))
        take(context,
             "the process of hwlat has died, and nothing is being sampled; write current_tracer again");
}

static struct hwlat_payload sample_of(const void *payload, size_t size)
{
    struct hwlat_payload sample = {0};
    memcpy(&sample, payload, min_u64(sizeof sample, size));
    return sample;
}

static char *print(char *at, const void *payload, size_t size)
{
    struct hwlat_payload sample = sample_of(payload, size);
    at += sprintf(
        at, "#%-5u inner/outer(us): %4" PRIu64 "/%-5" PRIu64 " ts:%" PRId64 ".%09" PRId64 " count:%u",
        sample.number, sample.inner_us, sample.outer_us, sample.seconds, sample.nanoseconds, sample.count);
    if (sample.smi_count)
        at += sprintf(at, " smi-count:%u", sample.smi_count);
    return sample.steal_us ? at + sprintf(at, " steal(us):%" PRIu64, sample.steal_us) : at;
}

static char *print_older_line(char *at, const void *payload, size_t size)
{
    struct hwlat_payload sample = sample_of(payload, size);
    return at + sprintf(at, "cnt:%u\tts:%010" PRId64 ".%010" PRId64 "\tinner:%" PRIu64 "\touter:%" PRIu64,
                        sample.number, sample.seconds, sample.nanoseconds, sample.inner_us, sample.outer_us);
}

#define SHARED_MEMBERS                                                                                       \
    .collector = &collector, .events = NOISE_SYSTEM ":*", .resets_max_latency = true, .start = start,        \
    .stop = stop, .remark = remark, .record_id = EVENT_ID_HWLAT

#define SELFTEST_FLAGS                                                                                       \
    "--thresh=1", "--set=hwlat_detector/method=counters", "--set=hwlat_detector/window=50000",               \
        "--set=hwlat_detector/width=45000"

#define TIME_FILE(member)                                                                                    \
    TRACER_FILE_NUMBER, TRACER_MEMBER(hwlat.member),                                                         \
        .most = UINT32_MAX, .expected = "a whole number of microseconds, below 2^32",                        \
        .check = check_settings, .depends_on_others = true

const struct tracer hwlat_tracer = {
    .name = "hwlat",
    .summary = "the gaps in time that a spinning thread sees, and their causes",
    .traits = {.number = 3, .flags = TRAIT_OWNS_THRESH},
    SHARED_MEMBERS,
    .files =
        {
            {"hwlat_detector/cpumask", "the CPUs that hwlat samples, in hexadecimal", TRACER_FILE_CPUMASK,
             TRACER_MEMBER(hwlat.cpus), .check = check_collector},
            {"hwlat_detector/method",
             "how interrupts are detected: auto, or counters, which does not use the CPU's own test",
             TRACER_FILE_CHOICE, TRACER_MEMBER(hwlat.method), .most = HWLAT_METHOD_COUNT - 1,
             .name_of = hwlat_method_name},
            {"hwlat_detector/mode", "none for one thread, round-robin to move it from CPU to CPU, or per-cpu",
             TRACER_FILE_CHOICE, TRACER_MEMBER(hwlat.mode), .most = HWLAT_MODE_COUNT - 1,
             .name_of = hwlat_mode_name},
            {"hwlat_detector/priority", "the real-time priority of hwlat's threads; 0 for none",
             TRACER_FILE_NUMBER, TRACER_MEMBER(hwlat.priority), .most = 99,
             .expected = "a real-time priority up to 99, or 0 for none", .check = check_priority},
            {"hwlat_detector/width", "how many microseconds hwlat spins in each window", TIME_FILE(width_us)},
            {"hwlat_detector/window", "the microseconds from the start of one spin to the next",
             TIME_FILE(window_us)},
        },
    .init_settings = init_settings,
    .check_settings = check_settings,
    .print = print,
    .selftest = {"gaps in time", {SELFTEST_FLAGS}, "long", "inner/outer(us)", 0},
};

const struct tracer hwlat_detector_tracer = {
    .name = "hwlat_detector",
    .summary = "the same as hwlat, printed as older kernels did",
    .traits = {.number = 4, .flags = TRAIT_OWNS_THRESH},
    .variant_of = &hwlat_tracer,
    SHARED_MEMBERS,
    .print = print_older_line,
    .selftest = {"the same, in the older line", {SELFTEST_FLAGS}, "long", "\tinner:", 0},
};
