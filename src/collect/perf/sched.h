/*
 * The event collector's input for the sched events and page faults. It makes them from the records that perf
 * gives any user about their own threads.
 */
#pragma once

#include "base/error.h"
#include "collect/pipeline.h"

struct perf_input;

/* Fails as perf_input_create() would. */
int perf_check(struct error *error);

/* Returns NULL with errno set if perf cannot be used. The error names the setting that forbids it. */
struct perf_input *perf_input_create(struct pipeline *pipeline, struct error *error);
void perf_input_destroy(struct perf_input *perf);

/* Whether page faults have been switched on or off since its creation. It must then be created anew. */
bool perf_input_is_outdated(const struct perf_input *perf);
/* Applies the instance's current settings. */
void perf_input_apply(struct perf_input *perf);
/* Starts to follow the process's threads, and all that they start from now on. */
int perf_input_follow(struct perf_input *perf, uint32_t pid, struct error *error);
/* Moves the records in perf's rings to the pipeline's queue. */
void perf_input_drain(struct perf_input *perf);
/* Closes the perf events whose threads have all ended. */
void perf_input_prune(struct perf_input *perf);
