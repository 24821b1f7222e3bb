#include "analysis/off_cpu.h"

#define MOST_POINTS 16384

void off_cpu_add(struct off_cpu_history *history, const struct event *event)
{
    struct off_cpu_point *points = history->points.items;
    if (history->points.count == MOST_POINTS) {
        history->points.count = 0;
        for (size_t i = 0; i < MOST_POINTS; i += i < MOST_POINTS / 2 ? 2 : 1)
            points[history->points.count++] = points[i];
    }
    struct off_cpu_point point = {event->time + event->duration, off_cpu_until(history, UINT64_MAX)};
    *(event->flags & EVENT_PREEMPTED ? &point.total.preempted : &point.total.sleeping) += event->duration;
    ARRAY_PUSH(history->points, point);
}

void off_cpu_forget(struct off_cpu_history *history, uint64_t time)
{
    while (history->points.count && history->points.items[history->points.count - 1].time > time)
        history->points.count--;
}

struct off_cpu_time off_cpu_until(const struct off_cpu_history *history, uint64_t time)
{
    const struct off_cpu_point *points = history->points.items;
    size_t end = history->points.count;
    for (size_t after = end && points[end - 1].time <= time ? end : 0; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (points[middle].time <= time)
            after = middle + 1;
        else
            end = middle;
    }
    return end ? points[end - 1].total : (struct off_cpu_time){0};
}
