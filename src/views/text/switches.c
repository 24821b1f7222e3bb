/*
 * The graph shows a time off the CPU as one line, from its EVENT_OFF_CPU, and leaves out the two sched_switch
 * records that it was found from. A record that has no partner becomes an EVENT_OFF_CPU with no duration.
 *
 * Only ftrail's own sched_switch is treated so. The kernel's names both tasks, and prints as any event.
 */
#include "views/text/switches.h"

#include "event/builtin_events.h"

static struct event pause_of(const struct event *record, uint16_t flags)
{
    return (struct event){.kind = EVENT_OFF_CPU,
                          .flags = flags,
                          .depth = record->depth,
                          .cpu = record->cpu,
                          .task = record->task,
                          .time = record->time};
}

static void take_record(struct switches *switches, struct sink *sink, const struct event *event)
{
    struct switched_thread *thread = ARRAY_AT(switches->threads, event->task->index);
    struct switch_record record = {0};
    record_copy(event->record, &record, sizeof record);
    if (record.state != SCHED_UNKNOWN) {
        thread->stop = pause_of(event, record.state == STATE_PREEMPTED ? EVENT_PREEMPTED : 0);
        thread->is_stopped = thread->expects_start = true;
        return;
    }
    /* A new thread's first record is a start with no stop too, but that one is outside of any call. */
    if (!thread->expects_start && event->depth) {
        struct event start = pause_of(event, EVENT_ENTRY_UNSEEN);
        switches->next(sink, &start);
    }
    thread->is_stopped = thread->expects_start = false;
}

void switches_take(struct switches *switches, struct sink *sink, const struct event *event)
{
    if (UNLIKELY(event->kind == EVENT_RECORD) && event->function == switches->id) {
        take_record(switches, sink, event);
        return;
    }
    if (UNLIKELY(event->kind == EVENT_OFF_CPU)) {
        struct switched_thread *thread = ARRAY_AT(switches->threads, event->task->index);
        /* A pause among untimed calls comes late, and the thread may have stopped again by then. */
        thread->is_stopped &= thread->stop.time >= event->time + event->duration;
        thread->expects_start = true;
    } else if (UNLIKELY(event->kind == EVENT_THREAD_END)) {
        struct switched_thread *thread = ARRAY_AT(switches->threads, event->task->index);
        thread->stop.task = event->task;
        if (thread->is_stopped)
            switches->next(sink, &thread->stop);
        *thread = (struct switched_thread){0};
    }
    switches->next(sink, event);
}

void switches_deinit(struct switches *switches)
{
    free(switches->threads.items);
}
