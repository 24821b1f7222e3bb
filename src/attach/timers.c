/*
 * The list does not say which thread a timer belongs to. But a thread's timer is cancelled when the thread is
 * stopped, so it is among those that are listed before the stop and not after it.
 */
#include "attach/timers.h"

#include "clock/clock.h"

#include <stdio.h>
#include <string.h>

#define NOW_LINE "now at "
#define CLOCK_LINE " clock "
#define EXPIRY_LINE " # expires at "

static bool starts_as(const char *line, const char *start)
{
    return strncmp(line, start, strlen(start)) == 0;
}

static bool add_timers(struct sleep_timers *timers)
{
    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    FILE *list = fopen("/proc/timer_list", "re");
    if (!list)
        return false;
    uint64_t now_ns = 0;
    uint64_t address = 0;
    bool is_monotonic = false;
    bool is_sleep = false;
    for (char line[256]; fgets(line, sizeof line, list);) {
        if (starts_as(line, NOW_LINE)) {
            now_ns = strtoull(line + strlen(NOW_LINE), NULL, 10);
        } else if (starts_as(line, CLOCK_LINE)) {
            is_monotonic = starts_as(line, CLOCK_LINE "0:");
        } else if (strchr(line, '<')) {
            address = strtoull(strchr(line, '<') + 1, NULL, 16);
            is_sleep = is_monotonic && strstr(line, " hrtimer_wakeup,");
        } else if (is_sleep && starts_as(line, EXPIRY_LINE)) {
            ARRAY_PUSH(*timers,
                       (struct sleep_timer){address, strtoull(line + strlen(EXPIRY_LINE), NULL, 10)});
        }
    }
    fclose(list);
    return now_ns >= start_ns && now_ns <= clock_ns(CLOCK_MONOTONIC);
}

static int compare_timers(const void *left, const void *right)
{
    const struct sleep_timer *a = left;
    const struct sleep_timer *b = right;
    if (a->expiry_ns != b->expiry_ns)
        return a->expiry_ns < b->expiry_ns ? -1 : 1;
    return (a->address > b->address) - (a->address < b->address);
}

int timers_read(struct sleep_timers *timers)
{
    timers->count = 0;
    /*
     * The list is read twice, because the kernel skips a timer if an earlier one is removed while it prints
     * them.
     */
    for (int pass = 0; pass < 2; pass++)
        if (!add_timers(timers))
            return -EACCES;
    if (timers->count)
        qsort(timers->items, timers->count, sizeof *timers->items, compare_timers);
    return 0;
}

uint64_t timers_latest_removed(const struct sleep_timers *before, const struct sleep_timers *after,
                               uint64_t limit_ns)
{
    for (size_t i = before->count; i-- > 0;) {
        const struct sleep_timer *timer = &before->items[i];
        if (timer->expiry_ns <= limit_ns &&
            !(after->count && bsearch(timer, after->items, after->count, sizeof *timer, compare_timers)))
            return timer->expiry_ns;
    }
    return 0;
}
