/*
 * Samples a recording's processes with perf, to learn in which files their time goes, and what their last
 * page faults were. It runs in the recorder, and is not a collector.
 */
#pragma once

#include "collect/perf/code_maps.h"

enum sampling {
    SAMPLING_AUTO, /* sampling is cut down where it would cost more than a few percent */
    SAMPLING_ALWAYS,
    SAMPLING_NEVER,
};

struct sampler_plan {
    enum sampling sampling;
    bool measures_time;
    bool is_running; /* else the process is about to exec */
    uint32_t pid;    /* the main process, whose mappings are kept after it ends */
    /* Called for each process when its last thread has ended. */
    void (*on_end)(void *context, uint32_t pid);
    void *context;
};

struct sampler;

/*
 * This never fails. If perf cannot be used, the sampler has no samples, and sampler_why_no_time() says why.
 */
struct sampler *sampler_create(struct sampler_plan plan, const pid_t *threads, size_t count);
void sampler_destroy(struct sampler *sampler);

/* Returns how many nanoseconds may pass before the next call. */
uint64_t sampler_poll(struct sampler *sampler);

const struct code_maps *sampler_maps(const struct sampler *sampler);

/* Each returns a clause that says why those samples are missing, or NULL if they are not. */
const char *sampler_why_no_time(const struct sampler *sampler);
const char *sampler_why_no_faults(const struct sampler *sampler);

struct page_fault {
    struct sample sample;
    bool was_served;
    bool is_last; /* there is no later sample of its thread */
};

struct last_faults {
    ARRAY(struct page_fault) faults; /* in order of time; the caller frees them */
    uint64_t whole_from_ns;          /* before this, samples may be missing */
    uint64_t seen_ns;                /* the time of the process's last sample */
    uint64_t ended_ns;
};

/* Call this from `on_end`, before the faults of other processes overwrite those of `pid`. */
struct last_faults sampler_last_faults(struct sampler *sampler, uint32_t pid);
