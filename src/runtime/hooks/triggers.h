/* Hands the triggers of a traced thread's events and calls to the dispatcher. All of it is safe in a hook. */
#pragma once

#include "event/dispatch.h"
#include "runtime/unwind/stack_records.h"

static inline struct trigger_context trigger_context_of(unsigned index)
{
    const struct joined_instance *instance = &runtime.instances[index];
    return (struct trigger_context){runtime.trail.header, instance->head, instance->settings,
                                    &LOAD_ACQUIRE(instance->buffers)->set};
}

/* Where an event or a call has happened. It is the `context` of a struct firing in the runtime. */
struct trigger_place {
    struct thread *thread;
    unsigned instance;
    struct stack_start stack;
};

/* Prepares a firing. For an event, the caller then adds the id, the format and the record to its cause. */
void firing_init(struct firing *firing, const struct firing_ops *ops, const struct trigger_place *place);

/* The runtime's part of a struct firing_ops. */
uint64_t firing_time(const struct firing *firing, enum trigger_phase phase);
bool firing_may_record_stack(const struct firing *firing);
void firing_record_stack(const struct firing *firing);
size_t firing_walk_stack(const struct firing *firing, uint64_t *addresses, size_t most);

/* Call these before and after the entry of a function is recorded. `wants_stack` comes from an option. */
void triggers_before_entry(const struct trigger_place *place, uint64_t triggers);
void triggers_after_entry(const struct trigger_place *place, uint64_t triggers, bool wants_stack);

/* For a frame with FRAME_TIMED, once its exit has been recorded. */
void triggers_end_call(struct thread *thread, struct frame frame, uint64_t now);
/* Works out again how long a call may take and still end on the fast path. */
void triggers_update_quick_ticks(void);

/* For tracing_snapshot(). */
void triggers_snapshot(void);
