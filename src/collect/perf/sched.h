/* The events of the system sched, from the records that perf gives any user about their own threads. */
#pragma once

#include "base/error.h"
#include "collect/intake.h"

struct perf_input;

/* Fails as perf_input_create() would. */
int perf_check(struct error *error);

/* NULL if the system forbids it; the error names the setting. */
struct perf_input *perf_input_create(struct intake *intake, struct error *error);
void perf_input_destroy(struct perf_input *perf);

/* Takes the instance's settings. */
void perf_input_apply(struct perf_input *perf);
/* From now on: the process's threads, and whatever they start. */
int perf_input_follow(struct perf_input *perf, uint32_t pid, struct error *error);
/* Moves what has arrived to the intake. */
void perf_input_drain(struct perf_input *perf);
/* Closes what follows nobody any more. */
void perf_input_tidy(struct perf_input *perf);
