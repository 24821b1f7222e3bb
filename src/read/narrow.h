/* Narrows a replay to some functions, threads, events, times and durations. */
#pragma once

#include "read/event_choice.h"
#include "read/replay.h"

/* The options as the user typed them. Lists hold one item a line; NULL or empty means all. */
struct narrowing_request {
    const char *functions;
    const char *threads;
    const char *from;
    const char *to;
    const char *min_duration;
    const uint32_t *cpu;
    const struct event_request *events;
    size_t event_count;
};

struct narrowing;

/* Fails if the request is malformed, or names a function, a thread or an event that the trace does not have.
 */
int narrowing_create(struct trace *trace, const struct narrowing_request *request,
                     struct narrowing **narrowing, struct error *error);
void narrowing_destroy(struct narrowing *narrowing);

/* Lets an event pass that -e has left out, for an analysis that would be wrong without it. */
void narrowing_keep_event(struct narrowing *narrowing, uint32_t id);
/* Says where the request may not have done what the user expects. */
void narrowing_say_caveats(const struct narrowing *narrowing, caveat_callback *say);

struct time_range narrowing_range(const struct narrowing *narrowing);
/* The ids of the selected threads, or NULL for all. */
const struct id_map *narrowing_threads(const struct narrowing *narrowing);
/* Returns the reasons that replay() gives, and those that the narrowing adds. */
unsigned narrowing_replay(struct narrowing *narrowing, struct sink *sink, progress_callback *progress);
/* How long a call must last for the narrowing to need it, or 0 if it may need any. */
uint64_t narrowing_least_ticks(const struct narrowing *narrowing);
/* The reasons that the narrowing adds. */
unsigned narrowing_reasons(const struct narrowing *narrowing);
bool narrowing_keeps_all(const struct narrowing *narrowing);
