/*
 * The way from the event collector's inputs to the ring. Each input queues its raw records here. The pipeline
 * sorts them by time, and passes each back to its input's handler, which updates the table of threads and
 * fires the event.
 */
#pragma once

#include "collect/tasks.h"
#include "collect/writer.h"

struct queued_record;
typedef void record_handler(void *input, const struct queued_record *queued);

struct queued_record {
    uint64_t time;
    uint64_t number; /* orders the records that have the same time */
    record_handler *handle;
    void *input;
    uint32_t cpu;
    uint32_t size;
    void *bytes;
};

/* To initialise one, set the writer's instance and zero the rest. */
struct pipeline {
    struct collector_writer writer;
    struct tasks tasks;
    ARRAY(struct queued_record) queue;
    uint64_t records_queued;
};

void pipeline_deinit(struct pipeline *pipeline);

/* Queues a record, with a copy of its bytes. */
void pipeline_add(struct pipeline *pipeline, struct queued_record queued);
/* Passes each queued record up to the time `until` to its handler, in order of time. */
void pipeline_deliver(struct pipeline *pipeline, uint64_t until);
/* Drops all of one input's queued records. */
void pipeline_discard(struct pipeline *pipeline, const void *input);

/* Counts records that the kernel dropped because its buffer was full. */
void pipeline_note_loss(struct pipeline *pipeline, uint64_t count);

/*
 * Fires the event's triggers, and records it if the settings ask for that. With `counts`, it is also counted
 * for `ftrail stat`.
 */
void pipeline_fire(struct pipeline *pipeline, const struct collected_event *event, struct known_task *task,
                   const struct origin *origin, struct event_record record, bool counts);
/* Records that the thread has ended, so that readers can forget it. The context is the pipeline. */
task_callback pipeline_end_task;
