/*
 * Prints what read/waits.h finds in a trace, one line for each piece of news:
 *
 *   THREAD CALL WAKER HOLDER    with "-" for a thread that is not known
 *   THREAD fault
 *   THREAD usage CPU_NS SLEEPS PREEMPTIONS FAULTS
 *
 * With a second argument, the replay starts at the first call of that function.
 */
#include "read/input.h"
#include "read/waits.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct listing {
    struct sink sink;
    struct trace trace;
    struct waits *waits;
    ARRAY(struct task) tasks;
    struct id_map places; /* from an id to its index in `tasks` */
    const char *function;
    uint64_t from;
};

static void find_start(struct sink *sink, const struct event *event)
{
    struct listing *listing = (struct listing *)sink;
    if (!listing->from && (event->kind == EVENT_ENTRY || event->kind == EVENT_CALL) &&
        strcmp(symbols_label(&listing->trace.symbols, event->function)->text, listing->function) == 0)
        listing->from = event->time;
}

static struct task *task_with(struct listing *listing, uint32_t id)
{
    if (!id_map_find(&listing->places, id)) {
        id_map_add(&listing->places, id, (uint32_t)listing->tasks.count);
        ARRAY_PUSH(listing->tasks, (struct task){0});
    }
    return &listing->tasks.items[id_map_find(&listing->places, id)->value];
}

static void print_wait(struct listing *listing, const struct task *task, const struct wait *wait)
{
    bool is_in_order = wait->begin <= wait->end && wait->woken_at <= wait->end &&
                       wait->held_until <= wait->end && (!wait->woken_at || wait->woken_at >= wait->begin);
    printf("%s %s", task->name, wait->call);
    printf(" %s", wait->woken_at ? task_with(listing, wait->waker)->name : "-");
    printf(" %s", wait->held_until ? task_with(listing, wait->holder)->name : "-");
    puts(is_in_order ? "" : " out of order");
}

static void take(struct sink *sink, const struct event *event)
{
    struct listing *listing = (struct listing *)sink;
    if (event->kind == EVENT_RECORD)
        *task_with(listing, event->task->id) = *event->task;
    union wait_details details;
    enum wait_news news = waits_take(listing->waits, event, &details);
    if (news == NEWS_WAIT)
        print_wait(listing, event->task, &details.wait);
    else if (news == NEWS_FAULT)
        printf("%s fault\n", event->task->name);
    else if (news == NEWS_USAGE)
        printf("%s usage %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", event->task->name,
               details.usage.cpu_ns, details.usage.sleeps, details.usage.preemptions, details.usage.faults);
}

int main(int argc, char **argv)
{
    struct listing listing = {.sink.take = find_start, .function = argc > 2 ? argv[2] : NULL};
    struct error error;
    if (input_open(&listing.trace, argc > 1 ? argv[1] : "trace.trail", &error) < 0) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    if (listing.function)
        replay(&listing.trace, ALL_TIME, &listing.sink, NULL);
    listing.sink.take = take;
    listing.waits = waits_create(&listing.trace);
    waits_start_at(listing.waits, listing.from);
    replay(&listing.trace, (struct time_range){listing.from, UINT64_MAX}, &listing.sink, NULL);
    waits_destroy(listing.waits);
    id_map_deinit(&listing.places);
    free(listing.tasks.items);
    trace_close(&listing.trace);
    return 0;
}
