/* What "ftrail hwlat" adds up and prints. */
#pragma once

#include "collect/hwlat/hwlat.h"

#include <stdio.h>

/* Bucket n holds gaps from 2^n microseconds on. */
#define HWLAT_BUCKETS 40

struct cause_total {
    uint64_t gaps;
    uint64_t ns;
    uint64_t longest_ns;
    uint64_t buckets[HWLAT_BUCKETS];
};

/* Set the request and zero the rest. */
struct hwlat_summary {
    const struct hwlat_request *request;
    struct cause_total causes[GAP_CAUSES];
    uint64_t windows;
    uint64_t samples; /* windows with a hardware gap */
    uint64_t sampled_ns;
    uint64_t turns;
    uint64_t elapsed_ns;
    bool knows_smis;
    bool knows_steal;
    uint64_t smis;
    uint64_t steal_us;
    uint64_t longest_ns[BUFFER_MAX_CPUS]; /* of the hardware gaps on each */
    const uint64_t *hardlimit_us;         /* may be NULL */
};

void hwlat_summary_add_gap(struct hwlat_summary *summary, uint32_t cpu, const struct gap *gap);
void hwlat_summary_add_window(struct hwlat_summary *summary, const struct hwlat_window *window);

static inline bool hwlat_summary_fails(const struct hwlat_summary *summary)
{
    return summary->hardlimit_us &&
           summary->causes[GAP_HARDWARE].longest_ns / NS_PER_US > *summary->hardlimit_us;
}

const char *hwlat_cause_name(const struct hwlat_summary *summary, enum gap_cause cause);

void hwlat_print_heading(const struct hwlat_summary *summary, FILE *out);
void hwlat_print_summary(const struct hwlat_summary *summary, FILE *out);
void hwlat_print_json(const struct hwlat_summary *summary, FILE *out);
