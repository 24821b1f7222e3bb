#include "analysis/off_cpu.h"

#define MOST_MARKS 16384

void off_cpu_add(struct off_cpu_history *history, const struct event *event)
{
    struct off_cpu_mark *marks = history->marks.items;
    if (history->marks.count == MOST_MARKS) {
        history->marks.count = 0;
        for (size_t i = 0; i < MOST_MARKS; i += i < MOST_MARKS / 2 ? 2 : 1)
            marks[history->marks.count++] = marks[i];
    }
    struct off_cpu_mark mark = {event->time + event->duration, off_cpu_until(history, UINT64_MAX)};
    *(event->flags & EVENT_PREEMPTED ? &mark.total.preempted : &mark.total.sleeping) += event->duration;
    ARRAY_PUSH(history->marks, mark);
}

struct off_cpu_time off_cpu_until(const struct off_cpu_history *history, uint64_t time)
{
    const struct off_cpu_mark *marks = history->marks.items;
    size_t end = history->marks.count;
    for (size_t after = end && marks[end - 1].time <= time ? end : 0; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (marks[middle].time <= time)
            after = middle + 1;
        else
            end = middle;
    }
    return end ? marks[end - 1].total : (struct off_cpu_time){0};
}
