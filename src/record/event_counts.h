/*
 * Counts events over a stretch of time, without recording them.
 *
 * The events of one command are counted in a private trail. Those of a live trail's processes are counted in
 * that trail; the kernel's events then still get a private trail, which takes them from the whole machine.
 */
#pragma once

#include "control/control.h"

/* A trail in which events are counted. */
struct counting_trail {
    struct live_trail live;
    struct live_instance *instance; /* NULL if this trail is not in use */
    struct symbols symbols;
    uint64_t lost_before;
    counter_row before;
    counter_row counts;
};

struct event_counts {
    const struct event_rules *rules;
    void (*warn)(const char *sentence);
    struct counting_trail shared; /* the live trail */
    struct counting_trail private;
    uint32_t processes; /* that were in the live trail at the start */
    uint64_t start_ns;
    uint64_t elapsed_ns;
};

/*
 * Prepares to count the events that `settings` enable for LISTENER_COUNTERS. `live_name` names the live trail
 * to count in, or is NULL to count in one command alone. `settings` must outlive the result.
 */
int event_counts_create(const struct settings *settings, const char *live_name,
                        void (*warn)(const char *sentence), struct event_counts **created,
                        struct error *error);
void event_counts_destroy(struct event_counts *counts);

/* The instance that the command is to join. */
static inline struct live_instance *event_counts_instance(const struct event_counts *counts)
{
    return counts->shared.instance ? counts->shared.instance : counts->private.instance;
}

void event_counts_start(struct event_counts *counts);
/* Reads the counts and the time since the start, and warns if the kernel dropped records. It may be called
 * again. */
void event_counts_update(struct event_counts *counts);

/*
 * Calls `visit` with the count of each enabled event that `pattern` selects, unless the event is in `visited`
 * already, and adds it there. Returns whether the pattern selects any event at all.
 */
bool event_counts_visit(const struct event_counts *counts, struct span pattern, struct id_map *visited,
                        void (*visit)(void *context, const struct event_format *event, uint64_t count),
                        void *context);
