#include "collect/pipeline.h"

#include <string.h>

void pipeline_deinit(struct pipeline *pipeline)
{
    collector_release_rings(&pipeline->writer);
    tasks_deinit(&pipeline->tasks);
    free(pipeline->queue.items);
}

void pipeline_add(struct pipeline *pipeline, struct queued_record queued)
{
    /* Zeros follow the copy, so that a string at its end is terminated. */
    queued.bytes = memcpy(allocate_zeroed(queued.size + sizeof(uint64_t), 1), queued.bytes, queued.size);
    queued.number = pipeline->records_queued++;
    ARRAY_PUSH(pipeline->queue, queued);
}

static int compare_records(const void *a, const void *b)
{
    const struct queued_record *first = a;
    const struct queued_record *second = b;
    if (first->time != second->time)
        return first->time < second->time ? -1 : 1;
    return first->number < second->number ? -1 : 1;
}

void pipeline_deliver(struct pipeline *pipeline, uint64_t until)
{
    struct queued_record *queue = pipeline->queue.items;
    if (!pipeline->queue.count)
        return;
    qsort(queue, pipeline->queue.count, sizeof *queue, compare_records);
    size_t done = 0;
    for (; done < pipeline->queue.count && queue[done].time <= until; done++) {
        queue[done].handle(queue[done].input, &queue[done]);
        free(queue[done].bytes);
    }
    memmove(queue, queue + done, (pipeline->queue.count -= done) * sizeof *queue);
}

void pipeline_discard(struct pipeline *pipeline, const void *input)
{
    size_t kept = 0;
    for (size_t i = 0; i < pipeline->queue.count; i++) {
        if (pipeline->queue.items[i].input == input)
            free(pipeline->queue.items[i].bytes);
        else
            pipeline->queue.items[kept++] = pipeline->queue.items[i];
    }
    pipeline->queue.count = kept;
}

void pipeline_note_loss(struct pipeline *pipeline, uint64_t count)
{
    FETCH_ADD(pipeline->writer.instance->head->collector.lost, count);
    collector_note_loss(&pipeline->writer, count);
    /* An exec may be among the lost records, and a process that waited for it would never be recorded. */
    for (size_t i = 0; i < pipeline->tasks.items.count; i++)
        pipeline->tasks.items.items[i]->is_launching = false;
}

void pipeline_fire(struct pipeline *pipeline, const struct collected_event *event, struct known_task *task,
                   const struct origin *origin, struct event_record record, bool counts)
{
    const struct live_instance *instance = pipeline->writer.instance;
    if (task->is_launching)
        return;
    if (counts)
        collected_event_count(event, instance, origin, record);
    uint64_t commit = pipeline->writer.run.commit;
    if (live_instance_admits(instance, PIDS_FOR_EVENTS, origin->tid))
        collected_event_fire(event, instance, origin, record, collector_write_event, &pipeline->writer);
    task->has_records |= pipeline->writer.run.commit != commit;
}

void pipeline_end_task(void *context, struct known_task *task)
{
    struct collector_writer *writer = &((struct pipeline *)context)->writer;
    struct origin origin = task_origin(task, writer->last_time, CPU_UNKNOWN);
    if (task->has_records && LOAD(writer->instance->head->on))
        collector_write_wide(writer, &origin, WIDE_THREAD_END, 0, 0);
    task->has_records = false;
}
