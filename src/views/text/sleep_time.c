#include "views/text/sleep_time.h"

static uint64_t ticks_off_until(const struct off_cpu_history *history, uint64_t time)
{
    struct off_cpu_time total = off_cpu_until(history, time);
    return total.sleeping + total.preempted;
}

void sleep_time_take(struct sleep_time *sleep_time, struct sink *sink, const struct event *event)
{
    if (event->kind == EVENT_OFF_CPU)
        off_cpu_add(ARRAY_AT(sleep_time->stacks, event->task->index), event);
    else if (event->kind == EVENT_THREAD_END)
        ARRAY_AT(sleep_time->stacks, event->task->index)->points.count = 0;
    if (event->kind != EVENT_EXIT && event->kind != EVENT_CALL) {
        sleep_time->next(sink, event);
        return;
    }
    const struct off_cpu_history *history = ARRAY_AT(sleep_time->stacks, event->task->index);
    uint64_t end = event_end(event);
    uint64_t off =
        ticks_off_until(history, end) - ticks_off_until(history, excess_over(end, event->duration));
    struct event awake = *event;
    awake.duration = excess_over(event->duration, off);
    if (!off || awake.duration >= sleep_time->thresh_ticks)
        sleep_time->next(sink, &awake);
}

void sleep_time_deinit(struct sleep_time *sleep_time)
{
    for (size_t i = 0; i < sleep_time->stacks.capacity; i++)
        free(sleep_time->stacks.items[i].points.items);
    free(sleep_time->stacks.items);
}
