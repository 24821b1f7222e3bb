/* Fires the triggers of events and calls. Safe in a hook. */
#pragma once

#include "runtime/unwind/stack_records.h"
#include "shm/firing.h"

static inline struct trigger_context trigger_context_of(unsigned index)
{
    const struct joined_instance *instance = &runtime.instances[index];
    return (struct trigger_context){runtime.trail.header, instance->head, instance->settings,
                                    &LOAD_ACQUIRE(instance->buffers)->set};
}

struct firing {
    struct thread *thread;
    unsigned instance;
    uint64_t slots;
    uint16_t event;
    bool wants_stack; /* by an option */
    struct stack_start stack;
};

/* Before and after the cause's own record. */
void triggers_begin(const struct firing *firing);
void triggers_finish(const struct firing *firing);

/* For a frame with FRAME_TIMED, once its exit has been recorded. */
void triggers_end_call(struct thread *thread, struct frame frame, uint64_t now);
/* Works out again how long a call may take and still end on the fast path. */
void triggers_update_quick_ticks(void);

/* For tracing_snapshot(). */
void triggers_snapshot(void);
