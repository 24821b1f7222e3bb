/* One instance of a live trail, as the tools see and change it. Changes need the trail's lock (change.h). */
#pragma once

#include "shm/buffer_swap.h"
#include "shm/live.h"

struct live_instance {
    struct live_trail *live;
    unsigned index;
    struct instance_head *head;
    struct buffer_set buffers;
    struct trace_buffer buffer; /* the one that is being read; see live_instance_view() */
    bool shows_snapshot;
    uint32_t version;
    struct settings settings; /* a private copy */
};

/* -ENOENT if there is no such instance. */
int live_instance_open(struct live_trail *live, unsigned index, struct live_instance **instance,
                       struct error *error);
void live_instance_close(struct live_instance *instance);

/*
 * Points `instance->buffer` at the trace buffer that takes the records now. With `snapshot`, it takes the
 * snapshot's buffer and tracer instead, and returns false if there is no snapshot.
 */
bool live_instance_view(struct live_instance *instance, bool snapshot);

static inline struct trigger_context live_instance_trigger_context(const struct live_instance *instance)
{
    return (struct trigger_context){instance->live->trail.header, instance->head, &instance->settings,
                                    &instance->buffers};
}

static inline struct pid_lists live_instance_pid_lists(const struct live_instance *instance)
{
    return (struct pid_lists){&instance->live->trail.header->descendants, &instance->settings,
                              instance->index};
}

/* Whether the pid lists let the thread be traced. `use` is PIDS_FOR_FUNCTIONS or PIDS_FOR_EVENTS. */
static inline bool live_instance_admits(const struct live_instance *instance, enum pid_list_use use,
                                        uint32_t tid)
{
    return pid_lists_admit(&instance->settings, pid_lists_holding(live_instance_pid_lists(instance), tid),
                           use);
}

/*
 * Creates the handle of an instance that is not in the trail yet. live_instance_establish() then gives it its
 * trace buffers, and stores its settings.
 */
struct live_instance *live_instance_create(struct live_trail *live, unsigned index,
                                           const struct settings *settings);
int live_instance_establish(struct live_instance *instance, bool all_at_once, struct error *error);

/* Makes the private settings the trail's. Processes learn of it from live_announce(). */
void live_instance_store(struct live_instance *instance);

/*
 * Stores the settings, with trace buffers of their size, clock and number. Under the same clock, the newest
 * records that fit move too; writers count what they drop meanwhile. On failure nothing has changed.
 */
int live_instance_store_with_buffers(struct live_instance *instance, const struct settings *before,
                                     struct error *error);
/* Finishes a change of trace buffers once it has been announced, or undoes one whose writer was killed. */
void live_instance_settle(struct live_instance *instance);
/* Ends the instance, and frees its memory. */
void live_instance_remove(struct live_instance *instance);

void live_instance_switch(struct live_instance *instance, bool on);
/*
 * Call this once the old tracer's last record has been written. It clears the trace, but keeps the snapshot.
 */
void live_instance_change_tracer(struct live_instance *instance, struct tracer_traits old_tracer);
/* Stops all writing at the end of a recording, so that surviving processes do not pay for an unread trace. */
void live_instance_retire(struct live_instance *instance);

/* The instance's clock, in ticks. */
uint64_t live_instance_now(const struct live_instance *instance);
/* The same instant in ticks and on the POSIX clock. */
struct clock_point live_clock_point(struct live_trail *live, struct clock_plan plan);
/* Hides from readers the records that `instance->buffer` holds so far, for one CPU or for ALL_CPUS. */
void live_instance_clear(struct live_instance *instance, uint32_t cpu);
/* Whether as much of a CPU's ring is unread as buffer_percent asks. */
bool live_instance_is_filled(const struct live_instance *instance, uint32_t cpu);
/* Records that writers have dropped, in all. */
uint64_t live_instance_dropped(const struct live_instance *instance);

/* Whether the file system says that it can supply so much. */
bool live_has_room(const struct live_trail *live, uint64_t bytes);
/* Adds an extent that has no memory yet. Returns its offset, or a negative errno. */
int64_t live_add_extent(struct live_trail *live, uint64_t size);
void live_free_extent(struct live_trail *live, uint64_t offset, uint64_t size);
