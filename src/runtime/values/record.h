/* Makes a call's records of values (ring/record.h), for a hook's slow path. */
#pragma once

#include "arch/call.h"
#include "event/function_choice.h"
#include "runtime/core/thread.h"
#include "runtime/hooks/site.h"
#include "runtime/hooks/writer.h"
#include "runtime/values/plan.h"

/* Under tracing_thresh, a call's arguments wait here until it is known whether the call is recorded. */
struct kept_values {
    uint64_t entered; /* of the frame that they belong to */
    uint32_t words[VALUES_MAX_BYTES / sizeof(uint32_t)];
};

/* The plan for a call that begins now, or NULL. An untimed call has no values. */
static inline const struct value_plan *values_plan_of(const struct site *site)
{
    /* The acquire of `choice` pairs with choice_apply(). */
    return UNLIKELY(LOAD_ACQUIRE(site->choice) & CHOICE_VALUES) && LOAD(site->level) == LEVEL_TIMED
               ? LOAD_ACQUIRE(site->values)
               : NULL;
}

/* Under the runtime's lock: maps the memory for those. Returns whether there is any. */
bool values_prepare_keeping(void);

uint64_t values_put_with_arguments(struct thread *thread, const struct value_plan *plan,
                                   const struct hooked_call *call, struct pending_record pending);

/* Writes the record of a call's entry, and the call's arguments unless `plan` is NULL. Returns its time. */
ALWAYS_INLINE uint64_t values_put_entry(struct thread *thread, const struct value_plan *plan,
                                        const struct hooked_call *call, const struct pending_record *pending)
{
    return UNLIKELY(plan) ? values_put_with_arguments(thread, plan, call, *pending)
                          : writer_put(thread, thread->mode.instance, pending);
}

/* Keeps the arguments for the stored frame, whose time then starts again. */
void values_keep(struct thread *thread, const struct value_plan *plan, const struct hooked_call *call,
                 struct frame *frame);

/* The frame's kept arguments, or NULL if it has none. */
const struct kept_values *values_kept_for(const struct frame *frame);
/* For a frame that is copied from one place to another: how much of them to copy, and to where, or NULL. */
size_t values_kept_bytes(const struct kept_values *kept);
struct kept_values *values_place_for(const struct frame *frame);

/*
 * Writes `pending`, which is the record of the frame's end, with any kept arguments, and with the result if
 * `returned` is not NULL.
 */
void values_put_end(struct thread *thread, const struct frame *frame, const struct hooked_call *returned,
                    struct pending_record pending);
