/* What the collector's inputs share: the threads, the writer, and the queue that puts their records in order
 * of time. */
#pragma once

#include "collect/tasks.h"
#include "collect/writer.h"

struct arrival;
typedef void arrival_handler(void *input, const struct arrival *arrival);

struct arrival {
    uint64_t time;
    uint64_t number; /* orders those of one time */
    arrival_handler *handle;
    void *input;
    uint32_t cpu;
    uint32_t size;
    void *bytes;
};

/* Set the writer's instance and zero the rest. */
struct intake {
    struct collector_writer writer;
    struct tasks tasks;
    ARRAY(struct arrival) queue;
    uint64_t arrivals;
};

void intake_deinit(struct intake *intake);

/* Copies its bytes. */
void intake_add(struct intake *intake, struct arrival arrival);
/* Hands on those up to that time. */
void intake_deliver(struct intake *intake, uint64_t until);
void intake_discard(struct intake *intake, const void *input);

/* Records that the kernel had no room for. */
void intake_note_loss(struct intake *intake, uint64_t count);

/* Counts it, and records it if the settings want that. */
void intake_fire(struct intake *intake, const struct source_event *event, struct known_task *task,
                 const struct origin *origin, struct event_record record, bool counts);
/* Tells readers that they can forget the thread. Its context is the intake. */
task_callback intake_end_task;
