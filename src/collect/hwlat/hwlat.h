/*
 * The sampling threads of the hardware latency detector. In every period, called a window, each spins for a
 * time, called the width, on one of the chosen CPUs.
 */
#pragma once

#include "base/error.h"
#include "collect/hwlat/gaps.h"
#include "ring/record.h"
#include "shm/settings.h"

#define HWLAT_DEFAULT_THRESH_NS (10 * NS_PER_US)

#define HWLAT_BLIND_REMARK                                                                                   \
    "the gaps that remain are unexplained: interrupts cannot be told from hardware here, and count too"

enum hwlat_mode {
    HWLAT_MODE_NONE,
    HWLAT_MODE_ROUND_ROBIN,
    HWLAT_MODE_PER_CPU,
    HWLAT_MODE_COUNT,
};

enum hwlat_method {
    HWLAT_METHOD_AUTO,
    HWLAT_METHOD_COUNTERS,
    HWLAT_METHOD_COUNT,
};

struct hwlat_sampler {
    uint32_t index;
    uint32_t tid;
    uint32_t cpu;
    char name[THREAD_NAME_BYTES];
};

struct hwlat_window {
    struct hwlat_payload record; /* sums up the window's hardware gaps, of which there may be none */
    uint64_t ns;
    uint64_t iterations;
    bool knows_smis;
    bool knows_steal;
};

/* The callbacks run on the sampling threads, one at a time. */
struct hwlat_request {
    struct hwlat_settings settings;
    uint64_t thresh_ns; /* a gap must exceed it in whole microseconds, as in the kernel */
    bool has_interrupt_detector;
    void (*take_gap)(void *context, const struct hwlat_sampler *sampler, const struct gap *gap);
    void (*take_window)(void *context, const struct hwlat_sampler *sampler, struct hwlat_window *window);
    void *context;
    const uint32_t *is_on; /* no window begins while it is 0. May be NULL */
};

void hwlat_defaults(struct hwlat_settings *settings);
const char *hwlat_mode_name(uint32_t mode);
const char *hwlat_method_name(uint32_t method);
bool hwlat_has_interrupt_detector(const struct hwlat_settings *settings);

/* Each fails, and gives the cause, if this process could not sample with these settings. */
int hwlat_check_times(const struct hwlat_settings *settings, struct error *error);
int hwlat_check_threads(const struct hwlat_settings *settings, struct error *error);

struct hwlat;

/* The calling thread moves off the sampled CPUs, if it has others. */
int hwlat_start(const struct hwlat_request *request, struct hwlat **started, struct error *error);
/* Cuts the current windows short, waits for the threads to end, and frees `hwlat`. */
void hwlat_stop(struct hwlat *hwlat);
