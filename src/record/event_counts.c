#include "record/event_counts.h"

#include "event/event_rules.h"
#include "event/glob.h"
#include "match/events.h"
#include "record/counting.h"
#include "record/private_trail.h"

#include <inttypes.h>
#include <string.h>

#define SMALLEST_RING_KB 8

static int open_shared(struct event_counts *counts, const char *name, const struct event_rules *rules,
                       struct error *error)
{
    struct live_trail *live = &counts->shared.live;
    int result = live_open(live, name, error);
    if (result < 0)
        return result;
    if ((result = counting_start(live, rules, counts->warn, error)) == 0 &&
        (result = live_instance_open(live, TOP_INSTANCE, &counts->shared.instance, error)) < 0)
        counting_stop(live);
    counts->processes = live_count_processes(live);
    if (result < 0)
        live_close(live);
    return result;
}

static int open_private(struct event_counts *counts, const struct event_rules *rules, const char *probes,
                        bool is_for_whole_machine, struct error *error)
{
    struct counting_trail *trail = &counts->private;
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    draft.warn = counts->warn;
    draft.settings->events[LISTENER_COUNTERS] = *rules;
    stpcpy(draft.settings->probes, probes);
    draft.settings->buffer_kb = SMALLEST_RING_KB;
    draft.settings->options |= OPTION_NO_PRINTK | (is_for_whole_machine ? OPTION_KERNEL_ALL_TASKS : 0);
    int result = private_trail_create(&draft, &trail->live, "stat", TRAIL_FLIGHT, error);
    if (result == 0 && (result = live_instance_open(&trail->live, TOP_INSTANCE, &trail->instance, error)) < 0)
        private_trail_destroy(&trail->live, NULL);
    return result;
}

static int open_trails(struct event_counts *counts, const char *probes, const char *live_name,
                       struct error *error)
{
    if (!live_name)
        return open_private(counts, counts->rules, probes, false, error);
    AUTO_FREE struct event_rules *of_programs = allocate_zeroed(1, sizeof *of_programs);
    AUTO_FREE struct event_rules *of_kernel = allocate_zeroed(1, sizeof *of_kernel);
    counting_split_rules(counts->rules, of_programs, of_kernel);
    int result = 0;
    if (of_programs->enabled[0] || !of_kernel->enabled[0])
        result = open_shared(counts, live_name, of_programs, error);
    if (result == 0 && of_kernel->enabled[0])
        result = open_private(counts, of_kernel, probes, true, error);
    return result;
}

int event_counts_create(const struct settings *settings, const char *live_name,
                        void (*warn)(const char *sentence), struct event_counts **created,
                        struct error *error)
{
    struct event_counts *counts = allocate_zeroed(1, sizeof *counts);
    counts->rules = &settings->events[LISTENER_COUNTERS];
    counts->warn = warn;
    int result = open_trails(counts, settings->probes, live_name, error);
    if (result < 0)
        event_counts_destroy(counts);
    else
        *created = counts;
    return result;
}

void event_counts_destroy(struct event_counts *counts)
{
    if (counts->shared.instance) {
        counting_stop(&counts->shared.live);
        live_instance_close(counts->shared.instance);
        live_close(&counts->shared.live);
    }
    if (counts->private.instance)
        private_trail_destroy(&counts->private.live, counts->private.instance);
    symbols_deinit(&counts->shared.symbols);
    symbols_deinit(&counts->private.symbols);
    free(counts);
}

static void start_trail(struct counting_trail *trail)
{
    if (!trail->instance)
        return;
    counting_read(&trail->live, trail->before);
    trail->lost_before = LOAD(trail->instance->head->collector.lost);
}

void event_counts_start(struct event_counts *counts)
{
    start_trail(&counts->shared);
    start_trail(&counts->private);
    counts->start_ns = clock_ns(CLOCK_MONOTONIC);
}

/* A trail's counters only grow, so a count is the difference from the start. */
static void update_trail(struct counting_trail *trail, void (*warn)(const char *sentence))
{
    if (!trail->instance)
        return;
    counting_read(&trail->live, trail->counts);
    for (size_t id = 0; id < EVENT_ID_LIMIT; id++)
        trail->counts[id] -= trail->before[id];
    uint64_t lost = LOAD(trail->instance->head->collector.lost) - trail->lost_before;
    if (lost) {
        AUTO_FREE char *sentence =
            string_format("the kernel dropped at least %" PRIu64
                          " records, so the counts of sched events and its own are too low; choose fewer",
                          lost);
        warn(sentence);
    }
    symbols_deinit(&trail->symbols);
    trail->symbols = (struct symbols){0};
    symbols_load(&trail->symbols, &trail->live.trail);
}

void event_counts_update(struct event_counts *counts)
{
    counts->elapsed_ns = clock_ns(CLOCK_MONOTONIC) - counts->start_ns;
    update_trail(&counts->shared, counts->warn);
    update_trail(&counts->private, counts->warn);
}

bool event_counts_visit(const struct event_counts *counts, struct span pattern, struct id_map *visited,
                        void (*visit)(void *context, const struct event_format *event, uint64_t count),
                        void *context)
{
    bool is_shared = counts->shared.instance && !is_for_kernel(pattern);
    const struct counting_trail *trail = is_shared ? &counts->shared : &counts->private;
    AUTO_EVENTS struct event_list events = events_sorted(&trail->symbols);
    bool matched = false;
    for (size_t i = 0; i < events.count; i++) {
        const struct event_format *event = events.items[i];
        if (!pattern_selects(pattern, event))
            continue;
        matched = true;
        uint32_t key = (uint32_t)event->head->key | 1; /* an id_map cannot hold the id 0 */
        if (id_map_find(visited, key) || !rules_enable(counts->rules, event))
            continue;
        id_map_add(visited, key, 0);
        visit(context, event, counting_total(&trail->symbols, event, trail->counts));
    }
    return matched;
}
