/* Watches a recording's processes from outside: in which files their time goes, and their last page faults.
 */
#pragma once

#include "collect/perf/code_maps.h"

enum sampling {
    SAMPLING_AUTO, /* it holds back where it would cost more than a few percent */
    SAMPLING_ALWAYS,
    SAMPLING_NEVER,
};

struct sampler_plan {
    enum sampling sampling;
    bool measures_time;
    bool is_running; /* else the process is about to exec */
    uint32_t pid;    /* its mappings are kept after its end */
    /* Hears of each process when its last thread has ended. */
    void (*on_end)(void *context, uint32_t pid);
    void *context;
};

struct sampler;

/* Where perf cannot be had, the sampler has no samples, and says why. */
struct sampler *sampler_create(struct sampler_plan plan, const pid_t *threads, size_t count);
void sampler_destroy(struct sampler *sampler);

/* Returns how many nanoseconds may pass before the next call. */
uint64_t sampler_poll(struct sampler *sampler);

const struct code_maps *sampler_maps(const struct sampler *sampler);

/* Each is a clause that says why not, or NULL. */
const char *sampler_why_no_time(const struct sampler *sampler);
const char *sampler_why_no_faults(const struct sampler *sampler);

struct page_fault {
    struct sample sample;
    bool was_served;
    bool is_last; /* its thread gave no sign of life afterwards */
};

struct last_faults {
    ARRAY(struct page_fault) faults; /* in order of time; the caller frees them */
    uint64_t whole_from_ns;          /* before this, samples may be missing */
    uint64_t seen_ns;                /* the last sign of life of any thread */
    uint64_t ended_ns;
};

/* Call it from `on_end`, before other processes overwrite them. */
struct last_faults sampler_last_faults(struct sampler *sampler, uint32_t pid);
