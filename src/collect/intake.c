#include "collect/intake.h"

#include <string.h>

void intake_deinit(struct intake *intake)
{
    collector_release_rings(&intake->writer);
    tasks_deinit(&intake->tasks);
    free(intake->queue.items);
}

void intake_add(struct intake *intake, struct arrival arrival)
{
    /* Zeros follow the copy, so that a string at its end is terminated. */
    arrival.bytes = memcpy(allocate_zeroed(arrival.size + sizeof(uint64_t), 1), arrival.bytes, arrival.size);
    arrival.number = intake->arrivals++;
    ARRAY_PUSH(intake->queue, arrival);
}

static int compare_arrivals(const void *a, const void *b)
{
    const struct arrival *first = a;
    const struct arrival *second = b;
    if (first->time != second->time)
        return first->time < second->time ? -1 : 1;
    return first->number < second->number ? -1 : 1;
}

void intake_deliver(struct intake *intake, uint64_t until)
{
    struct arrival *queue = intake->queue.items;
    if (!intake->queue.count)
        return;
    qsort(queue, intake->queue.count, sizeof *queue, compare_arrivals);
    size_t done = 0;
    for (; done < intake->queue.count && queue[done].time <= until; done++) {
        queue[done].handle(queue[done].input, &queue[done]);
        free(queue[done].bytes);
    }
    memmove(queue, queue + done, (intake->queue.count -= done) * sizeof *queue);
}

void intake_discard(struct intake *intake, const void *input)
{
    size_t kept = 0;
    for (size_t i = 0; i < intake->queue.count; i++) {
        if (intake->queue.items[i].input == input)
            free(intake->queue.items[i].bytes);
        else
            intake->queue.items[kept++] = intake->queue.items[i];
    }
    intake->queue.count = kept;
}

void intake_note_loss(struct intake *intake, uint64_t count)
{
    FETCH_ADD(intake->writer.instance->head->collector.lost, count);
    collector_note_loss(&intake->writer, count);
    /* An exec may be among the lost records, and a process that waited for it would never be recorded. */
    for (size_t i = 0; i < intake->tasks.items.count; i++)
        intake->tasks.items.items[i]->is_launching = false;
}

void intake_fire(struct intake *intake, const struct source_event *event, struct known_task *task,
                 const struct origin *origin, struct event_record record, bool counts)
{
    const struct live_instance *instance = intake->writer.instance;
    if (task->is_launching)
        return;
    if (counts)
        source_event_count(event, instance, origin, record);
    uint64_t commit = intake->writer.run.commit;
    if (pid_list_admits(&instance->settings.pids[PIDS_FOR_EVENTS], origin->tid))
        source_event_fire(event, instance, origin, record, collector_write_event, &intake->writer);
    task->has_records |= intake->writer.run.commit != commit;
}

void intake_end_task(void *context, struct known_task *task)
{
    struct collector_writer *writer = &((struct intake *)context)->writer;
    struct origin origin = task_origin(task, writer->last_time, CPU_UNKNOWN);
    if (task->has_records && LOAD(writer->instance->head->on))
        collector_write_wide(writer, &origin, WIDE_THREAD_END, 0, 0);
    task->has_records = false;
}
