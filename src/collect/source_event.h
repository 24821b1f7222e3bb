/* An event that is recorded from outside: what the settings want of it, and carrying that out. */
#pragma once

#include "event/dispatch.h"
#include "shm/live_instance.h"

/* A zeroed one is off. */
struct source_event {
    uint16_t id;
    bool is_counted;
    struct event_format format; /* it owns the bytes */
    struct event_plan plan;
    struct filter *filters[LISTENER_COUNT]; /* NULL for none */
};

/* Adds the format to the catalog. If there is no room, the event stays off. */
void source_event_init(struct source_event *event, const struct live_instance *instance,
                       const struct event_format *format);
void source_event_deinit(struct source_event *event);

/* Where and when something happened. */
struct origin {
    uint64_t time;
    uint32_t tid;
    uint32_t pid;
    uint16_t cpu;
    uint16_t context; /* as `depth` under SYNC_BY_TID */
    char name[THREAD_NAME_BYTES];
};

/* Whether tracing_on and tracing_cpumask let it in. */
static inline bool origin_is_open(const struct origin *origin, const struct live_instance *instance)
{
    return instance_was_on(instance->head, origin->time) && !instance_excludes(instance->head, origin->cpu);
}

void source_event_count(const struct source_event *event, const struct live_instance *instance,
                        const struct origin *origin, struct event_record record);

typedef void record_writer(void *context, const struct origin *origin, uint16_t id,
                           struct event_record record);
/* Fires its triggers, and calls `write` if it is to be recorded. */
void source_event_fire(const struct source_event *event, const struct live_instance *instance,
                       const struct origin *origin, struct event_record record, record_writer *write,
                       void *context);
