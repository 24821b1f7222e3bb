#include "record/counting.h"

#include "event/glob.h"
#include "shm/collector.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static int set_rules(struct live_trail *live, const struct event_rules *rules,
                     void (*warn)(const char *sentence), struct error *error)
{
    struct control control;
    int result = control_init(&control, live, span_of(""), true, error);
    if (result < 0)
        return result;
    uint32_t *owner = &live->trail.header->counting_pid;
    control.warn = warn;
    control.settings->events[LISTENER_COUNTERS] = *rules;
    if (live_claim(live, TOP_INSTANCE, CLAIM_COUNTERS, ALL_CPUS) < 0)
        result = FAIL(error, EBUSY, "process %u is counting in live trail '%s'; wait until it has ended",
                      *owner, live->name);
    if (result == 0 && (result = control_commit(&control, error)) == 0)
        *owner = rules->enabled[0] ? (uint32_t)getpid() : 0;
    control_deinit(&control);
    return result;
}

int counting_start(struct live_trail *live, const struct event_rules *rules,
                   void (*warn)(const char *sentence), struct error *error)
{
    int result = control_prepare_counters(live, error);
    return result < 0 ? result : set_rules(live, rules, warn, error);
}

void counting_stop(struct live_trail *live)
{
    AUTO_FREE struct event_rules *none = allocate_zeroed(1, sizeof *none);
    struct error unused;
    set_rules(live, none, NULL, &unused);
}

void counting_read(const struct live_trail *live, counter_row counts)
{
    collector_await(live, TOP_INSTANCE);
    for (size_t id = 0; id < EVENT_ID_LIMIT; id++) {
        counts[id] = 0;
        for (size_t row = 0; row < COUNTER_ROWS && LOAD(live->trail.header->event_keys[id]); row++)
            counts[id] += LOAD(trail_counters(&live->trail)[row][id]);
    }
}

uint64_t counting_total(const struct symbols *symbols, const struct event_format *format,
                        const counter_row counts)
{
    uint64_t total = 0;
    for (size_t i = 0; i < symbols->events.count; i++)
        if (event_formats_share_name(&symbols->events.items[i].format, format))
            total += counts[symbols->events.items[i].format.head->id];
    return total;
}

static void split_lines(const char *list, char *others, char *kernels)
{
    for (struct span line; glob_list_next(&list, &line);) {
        char **end = is_for_kernel(span_after(line, span_starts_with(line, "!"))) ? &kernels : &others;
        *end = mempcpy(*end, line.start, line.length + 1);
    }
    *others = *kernels = '\0';
}

void counting_split_rules(const struct event_rules *rules, struct event_rules *others,
                          struct event_rules *kernels)
{
    split_lines(rules->enabled, others->enabled, kernels->enabled);
    split_lines(rules->filters, others->filters, kernels->filters);
}
