/* An event that a collector records, together with the filters and triggers that the settings give it. */
#pragma once

#include "event/dispatch.h"
#include "shm/live_hists.h"

/* An event whose struct is zeroed is off. */
struct collected_event {
    uint16_t id;
    bool is_counted;
    struct event_format format; /* this struct owns the format's bytes */
    struct event_plan plan;
    struct filter *filters[LISTENER_COUNT]; /* NULL for none */
    struct hist_mappings *tables;           /* those that its hist triggers use; or NULL */
    /* The synthetic events that its triggers may generate, directly or not. They have no lists of their own.
     */
    struct collected_event *synthetic;
    size_t synthetic_count;
    uint64_t definition_key; /* of a synthetic event */
};

/* Adds the format to the catalog. If there is no room, the event stays off. */
void collected_event_init(struct collected_event *event, const struct live_instance *instance,
                          const struct event_format *format);
void collected_event_deinit(struct collected_event *event);

/* Where and when something happened. */
struct origin {
    uint64_t time;
    uint32_t tid;
    uint32_t pid;
    uint16_t cpu;
    /* The kernel's flags and preempt count, which a sync record with SYNC_BY_TID carries in `depth`. */
    uint16_t context;
    char name[THREAD_NAME_BYTES];
};

/* Whether tracing_on and tracing_cpumask allow a record from that time and CPU. */
static inline bool origin_is_open(const struct origin *origin, const struct live_instance *instance)
{
    return instance_was_on(instance->head, origin->time) && !instance_excludes(instance->head, origin->cpu);
}

void collected_event_count(const struct collected_event *event, const struct live_instance *instance,
                           const struct origin *origin, struct event_record record);

typedef void record_writer(void *context, const struct origin *origin, uint16_t id,
                           struct event_record record);
/* Fires the event's triggers, and calls `write` if the event is to be recorded. */
void collected_event_fire(const struct collected_event *event, const struct live_instance *instance,
                          const struct origin *origin, struct event_record record, record_writer *write,
                          void *context);
