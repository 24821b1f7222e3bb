/* Narrows a replay to some functions, threads, times and durations. */
#pragma once

#include "read/replay.h"

/* The options as the user typed them. Lists hold one item a line; NULL or empty means all. */
struct narrowing_request {
    const char *functions;
    const char *threads;
    const char *from;
    const char *to;
    const char *min_duration;
    const uint32_t *cpu;
};

struct narrowing;

/* Fails if the request is malformed, or names a function or thread that the trace does not have. */
int narrowing_create(struct trace *trace, const struct narrowing_request *request,
                     struct narrowing **narrowing, struct error *error);
void narrowing_destroy(struct narrowing *narrowing);

struct time_range narrowing_range(const struct narrowing *narrowing);
/* Returns the reasons that replay() gives, and those that the narrowing adds. */
unsigned narrowing_replay(struct narrowing *narrowing, struct sink *sink, progress_callback *progress);
/* The reasons that the narrowing adds. */
unsigned narrowing_reasons(const struct narrowing *narrowing);
bool narrowing_keeps_all(const struct narrowing *narrowing);
