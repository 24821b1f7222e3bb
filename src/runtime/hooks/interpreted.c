/*
 * An interpreted call has no return address, so the place of its fingerprint holds a count: that of the open
 * calls within it, by the same C function, which got no frame. Their returns must not end it.
 */
#include "runtime/hooks/interpreted.h"

#include "event/function_choice.h"
#include "runtime/coroutine/switches.h"
#include "runtime/hooks/frames.h"
#include "runtime/hooks/triggers.h"

/* The hidden frame of a C function that the interpreter has called to report a call. It returns in a moment.
 */
struct reporter {
    struct frame frame;
    uint32_t fingerprint;
    bool is_there;
};

/* Brings the shadow stack up to date, and takes the reporter's frame off it. */
static struct reporter lift_reporter(struct thread *thread, uintptr_t stack_pointer)
{
    switches_follow(thread, stack_pointer - CALL_PUSHED_BYTES, false);
    uint32_t depth = thread_stored_depth(thread);
    const struct frame *top = &thread_frames(thread)[depth] - 1;
    struct reporter reporter = {.is_there = depth && (top->flags & FRAME_HIDDEN) &&
                                            top->stack_pointer == stack_pointer - CALL_PUSHED_BYTES};
    if (reporter.is_there) {
        reporter.frame = *top;
        reporter.fingerprint = thread->call_fingerprints[depth - 1];
    }
    graph_end_dead_calls(thread, stack_pointer - 1, true);
    return reporter;
}

static void put_back(struct thread *thread, const struct reporter *reporter)
{
    if (reporter->is_there)
        graph_open_frame(thread, reporter->frame, reporter->fingerprint);
}

/* The depth of the innermost frame if that is of a call which the same C function interprets; else 0. */
static uint32_t depth_of_own(const struct thread *thread, uintptr_t stack_pointer)
{
    uint32_t depth = thread_stored_depth(thread);
    return depth && thread_frames(thread)[depth - 1].stack_pointer == stack_pointer - 1 ? depth : 0;
}

/* Returns whether the call has got a frame. The last one is kept for the reporter. */
static bool open_frame(struct thread *thread, struct interpreted_function function, uintptr_t stack_pointer)
{
    uint32_t timing = function.triggers & TIMING_TRIGGERS;
    struct site site = {.function = function.id,
                        .frame_flags = timing ? FRAME_TIMED | timing << FRAME_TRIGGERS_SHIFT : 0,
                        .choice = function.choice};
    bool is_graph = thread->mode.calls == CALLS_AS_GRAPH;
    bool is_shown = is_graph && writer_is_open(thread, thread->mode.instance);
    if (thread->functions_muted || !(function.choice & CHOICE_TRACE) ||
        !(is_shown || thread->mode.profiles) || (is_graph && !graph_would_show(thread, &site)))
        return false;
    if (LOAD(thread->shadow->depth) + 1 >= thread->capacity) {
        runtime_count(LOSS_TOO_DEEP, 1);
        return false;
    }
    graph_open_frame(
        thread,
        (struct frame){.stack_pointer = stack_pointer - 1,
                       .function = function.id,
                       .flags = graph_frame_flags(&site, is_shown ? USE_FOR_GRAPH : USE_FOR_TIMING),
                       .inference = thread_infers_an_end(thread) ? FRAME_PARENTS_END_IS_INFERRED : 0},
        0);
    return true;
}

void interpreted_enter(struct thread *thread, struct interpreted_function function, uintptr_t stack_pointer)
{
    struct reporter reporter = lift_reporter(thread, stack_pointer);
    uint64_t triggers = function.triggers & ~TIMING_TRIGGERS;
    struct trigger_place place = {
        thread, thread->mode.instance, {.inner = stack_pointer, .function = function.id}};
    if (UNLIKELY(triggers))
        triggers_before_entry(&place, triggers);
    uint32_t depth = open_frame(thread, function, stack_pointer) ? 0 : depth_of_own(thread, stack_pointer);
    if (depth)
        thread->call_fingerprints[depth - 1]++;
    if (UNLIKELY(triggers))
        triggers_after_entry(&place, triggers, false);
    put_back(thread, &reporter);
}

void interpreted_return(struct thread *thread, uint32_t function, uintptr_t stack_pointer)
{
    struct reporter reporter = lift_reporter(thread, stack_pointer);
    uint32_t depth = depth_of_own(thread, stack_pointer);
    if (depth && thread->call_fingerprints[depth - 1])
        thread->call_fingerprints[depth - 1]--;
    else if (depth && thread_frames(thread)[depth - 1].function == function)
        frame_close(thread, depth, WIDE_EXIT);
    put_back(thread, &reporter);
}
