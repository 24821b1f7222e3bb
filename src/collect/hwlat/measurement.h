/* Runs the hardware latency detector for a set time, with no trail, and adds up the gaps that it finds. */
#pragma once

#include "collect/hwlat/hwlat.h"

/* Set everything up to `has_interrupt_detector`, and then call hwlat_plan_complete(). */
struct hwlat_plan {
    struct hwlat_settings settings;
    uint64_t thresh_ns;
    uint64_t duration_ns;
    bool has_hardlimit;
    uint64_t hardlimit_us; /* a longer hardware gap fails the measurement */

    bool has_interrupt_detector;
};

/* Tries out the interrupt detector, and lowers the threshold to the hard limit, so that no gap over that
 * limit is missed. */
void hwlat_plan_complete(struct hwlat_plan *plan);

/* Bucket n counts the gaps of at least 2^n microseconds, and less than 2^(n+1). */
#define HWLAT_BUCKETS 40

struct cause_total {
    uint64_t gaps;
    uint64_t ns;
    uint64_t max_ns;
    uint64_t buckets[HWLAT_BUCKETS];
};

struct hwlat_summary {
    const struct hwlat_plan *plan;
    struct cause_total causes[GAP_CAUSES];
    uint64_t windows;
    uint64_t samples; /* windows with a hardware gap */
    uint64_t sampled_ns;
    uint64_t iterations; /* of the sampling loop */
    uint64_t elapsed_ns;
    bool knows_smis;
    bool knows_steal;
    uint64_t smis;
    uint64_t steal_us;
    uint64_t cpu_max_ns[BUFFER_MAX_CPUS]; /* the longest hardware gap on each CPU */
};

struct hwlat_progress {
    uint64_t elapsed_ns;
    uint64_t gaps[GAP_CAUSES];
    uint64_t max_hardware_ns;
};

struct hwlat_observer {
    /* These two run on the sampling threads, one at a time. A sample is a window that had a hardware gap. */
    void (*on_gap)(void *context, uint32_t cpu, const struct gap *gap);
    void (*on_sample)(void *context, uint32_t cpu, const struct hwlat_payload *sample);
    /* This runs on the calling thread, twice a second. */
    void (*on_progress)(void *context, const struct hwlat_progress *progress);
    void *context;
};

/* SIGINT, SIGTERM or SIGHUP ends the measurement early, with the results so far. Those signals stay blocked
 * afterwards. */
int hwlat_measure(const struct hwlat_plan *plan, const struct hwlat_observer *observer,
                  struct hwlat_summary *summary, struct error *error);

static inline uint64_t hwlat_max_latency_us(const struct hwlat_summary *summary)
{
    return summary->causes[GAP_HARDWARE].max_ns / NS_PER_US;
}

static inline bool hwlat_summary_fails(const struct hwlat_summary *summary)
{
    return summary->plan->has_hardlimit && hwlat_max_latency_us(summary) > summary->plan->hardlimit_us;
}

/* The mean time of one iteration of the sampling loop, leaving out the gaps. */
double hwlat_ns_per_iteration(const struct hwlat_summary *summary);
