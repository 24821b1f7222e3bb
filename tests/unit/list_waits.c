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
    ARRAY(struct task) tasks; /* by id */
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

static void print_wait(struct listing *listing, const struct task *task, const struct wait *wait)
{
    bool is_in_order = wait->begin <= wait->end && wait->woken_at <= wait->end &&
                       wait->held_until <= wait->end && (!wait->woken_at || wait->woken_at >= wait->begin);
    printf("%s %s", task->name, wait->call);
    printf(" %s", wait->woken_at ? ARRAY_AT(listing->tasks, wait->waker)->name : "-");
    printf(" %s", wait->held_until ? ARRAY_AT(listing->tasks, wait->holder)->name : "-");
    puts(is_in_order ? "" : " out of order");
}

static void take(struct sink *sink, const struct event *event)
{
    struct listing *listing = (struct listing *)sink;
    if (event->kind == EVENT_RECORD)
        *ARRAY_AT(listing->tasks, event->task->id) = *event->task;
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
    free(listing.tasks.items);
    trace_close(&listing.trace);
    return 0;
}
