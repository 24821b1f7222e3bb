/*
 * The way from the event collector's inputs to the ring. Each input queues its raw records here. The pipeline
 * sorts them by time, and passes each back to its input's handler, which updates the table of threads and
 * fires the event.
 */
#pragma once

#include "collect/tasks.h"
#include "collect/writer.h"

struct arrival;
typedef void arrival_handler(void *input, const struct arrival *arrival);

struct arrival {
    uint64_t time;
    uint64_t number; /* orders the records that have the same time */
    arrival_handler *handle;
    void *input;
    uint32_t cpu;
    uint32_t size;
    void *bytes;
};

/* To initialise one, set the writer's instance and zero the rest. */
struct intake {
    struct collector_writer writer;
    struct tasks tasks;
    ARRAY(struct arrival) queue;
    uint64_t arrivals;
};

void intake_deinit(struct intake *intake);

/* Queues a record, with a copy of its bytes. */
void intake_add(struct intake *intake, struct arrival arrival);
/* Passes each queued record up to the time `until` to its handler, in order of time. */
void intake_deliver(struct intake *intake, uint64_t until);
/* Drops all of one input's queued records. */
void intake_discard(struct intake *intake, const void *input);

/* Counts records that the kernel dropped because its buffer was full. */
void intake_note_loss(struct intake *intake, uint64_t count);

/*
 * Fires the event's triggers, and records it if the settings ask for that. With `counts`, it is also counted
 * for `ftrail stat`.
 */
void intake_fire(struct intake *intake, const struct source_event *event, struct known_task *task,
                 const struct origin *origin, struct event_record record, bool counts);
/* Records that the thread has ended, so that readers can forget it. The context is the pipeline. */
task_callback intake_end_task;
