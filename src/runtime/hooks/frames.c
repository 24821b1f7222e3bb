#include "runtime/hooks/frames.h"

#include "arch/injection.h"
#include "runtime/coroutine/parking.h"
#include "runtime/coroutine/switches.h"
#include "runtime/hooks/function_profile.h"
#include "runtime/hooks/secondary.h"
#include "runtime/hooks/stacks.h"
#include "runtime/hooks/stubs.h"
#include "runtime/hooks/triggers.h"
#include "runtime/values/record.h"
#include "runtime/waits/usage.h"

/* How many nested calls can be found to have returned together, by their return addresses alone. */
#define FINGERPRINTS_CHECKED 8

static bool is_recording(const struct thread *thread)
{
    return thread->mode.calls == CALLS_AS_GRAPH && writer_is_open(thread, thread->mode.instance);
}

static void put(struct thread *thread, const struct pending_record *pending)
{
    if (is_recording(thread))
        writer_put(thread, thread->mode.instance, pending);
    else
        writer_break_run(graph_writer(thread));
}

ALWAYS_INLINE void leave_out_secondary_frames(struct thread *thread, struct pending_record *pending)
{
    if (UNLIKELY(thread->secondary_graphs)) {
        uint32_t others = thread_count_secondary_frames(thread, pending->depth);
        pending->depth -= others;
        pending->value -= pending->type == WIDE_DEEP_EXIT || pending->type == WIDE_ENTRY_ONLY ? others : 0;
    }
}

void frame_record(struct thread *thread, struct pending_record pending)
{
    leave_out_secondary_frames(thread, &pending);
    put(thread, &pending);
}

void graph_start_run(struct thread *thread)
{
    if (thread->mode.calls == CALLS_AS_GRAPH)
        put(thread, &(struct pending_record){WIDE_NOTHING,
                                             .depth = thread_shown_depth(thread, thread->mode.instance)});
}

/* If the handler recorded anything, readers learn at once that it is over. */
static void leave_handler(struct thread *thread)
{
    bool has_recorded = graph_writer(thread)->expected != NO_COMMIT;
    thread_set_handlers(thread, thread->handlers - (thread->handlers > 0));
    if (has_recorded)
        graph_start_run(thread);
}

static void record_end(struct thread *thread, const struct frame *frame, const struct hooked_call *returned,
                       struct pending_record pending)
{
    bool has_values = (returned && (frame->inference & FRAME_RESULT_MASK)) ||
                      (pending.type == WIDE_SLOW_CALL && values_kept_for(frame));
    leave_out_secondary_frames(thread, &pending);
    if (UNLIKELY(has_values) && is_recording(thread))
        values_put_end(thread, frame, returned, pending);
    else
        put(thread, &pending);
}

void frame_end(struct thread *thread, uint32_t depth, uint8_t type, const struct hooked_call *returned)
{
    const struct frame *frame = &thread_frames(thread)[depth - 1];
    struct pending_record pending = {.type = type,
                                     .function = frame->function,
                                     .depth = depth,
                                     .value = frame->entered,
                                     .inherited = frame->flags & FRAME_INHERITED,
                                     .is_untimed = frame->inference & FRAME_IS_UNTIMED};
    if (type == WIDE_ABANDONED && (frame->inference & FRAME_END_IS_INFERRED))
        pending.type = WIDE_INFERRED;
    uint8_t end_type = pending.type;
    /* A short exit would close the innermost call, and that is one of the unstored ones above. */
    if (type == WIDE_EXIT && LOAD(thread->shadow->depth) > depth)
        pending.type = PENDING_NAMED_EXIT;
    if (UNLIKELY(thread->mode.profiles))
        function_profile_end_call(thread, frame, type == WIDE_ABANDONED);
    if (UNLIKELY(frame->flags & FRAME_TIMED) && type != WIDE_ABANDONED)
        usage_record(thread, frame, true);
    INJECT("slow:exit_found");
    if (!(frame->flags & FRAME_NO_ENTRY)) {
        record_end(thread, frame, returned, pending);
    } else if (!(frame->flags & (FRAME_HIDDEN | FRAME_SILENT)) && type != WIDE_ABANDONED &&
               excess_over(graph_now(thread), frame->entered) >=
                   (frame->flags & FRAME_TIMED ? LOAD(runtime.quick_ticks) : runtime.thresh_ticks)) {
        if (frame->inference & FRAME_WAS_SUSPENDED)
            frame_record(thread, (struct pending_record){WIDE_SUSPENDED, frame->function, depth,
                                                         .value = parking_time_suspended(thread, depth - 1)});
        pending.type = WIDE_SLOW_CALL;
        record_end(thread, frame, returned, pending);
    }
    INJECT("slow:exit_recorded");
    if (UNLIKELY(thread->secondary_graphs))
        secondary_end_call(thread, depth, end_type);
    struct frame closed = *frame;
    SIGNAL_FENCE();
    thread->shadow->depth = depth - 1;
    INJECT("slow:frame_popped");
    if (closed.flags & FRAME_HIDDEN)
        thread_limit_depth(thread);
    if (UNLIKELY(closed.inference & ~(FRAME_IS_UNTIMED | FRAME_RESULT_MASK)))
        thread_choose_path(thread);
    if (UNLIKELY(closed.flags & FRAME_TIMED) && type != WIDE_ABANDONED)
        triggers_end_call(thread, closed,
                          closed.flags & FRAME_NO_ENTRY ? graph_now(thread)
                                                        : graph_writer(thread)->last_time);
    if (UNLIKELY(closed.flags & FRAME_HANDLER))
        leave_handler(thread);
}

void frame_close_unstored(struct thread *thread, uint32_t depth)
{
    if (!runtime.thresh_ticks)
        frame_record(thread, (struct pending_record){WIDE_DEEP_EXIT, 0, depth, .value = depth - 1});
    SIGNAL_FENCE();
    thread->shadow->depth = depth - 1;
}

void frames_abandon_down_to(struct thread *thread, uint32_t depth)
{
    for (uint32_t open = thread_stored_depth(thread); open > depth; open--)
        frame_close(thread, open, WIDE_ABANDONED);
}

void graph_abandon_all(struct thread *thread)
{
    frames_abandon_down_to(thread, 0);
    thread->shadow->depth = 0;
}

/*
 * A call that has returned may still seem open by its stack pointer, if its caller has gone deeper since
 * through untraced code. But that has overwritten its return address.
 */
static void end_overwritten_calls(struct thread *thread, uintptr_t stack_pointer)
{
    uint32_t depth = thread_stored_depth(thread);
    uint32_t open = depth;
    /* The search gives up after a few intact frames in a row, so that deep recursion stays cheap. */
    for (; depth > excess_over(open, FINGERPRINTS_CHECKED); depth--) {
        const struct frame *frame = &thread_frames(thread)[depth - 1];
        uintptr_t entered_at = LOAD(frame->stack_pointer);
        if (!(frame->inference & FRAME_END_IS_INFERRED) || entered_at < stack_pointer ||
            !stack_is_own(thread, entered_at))
            break;
        if (arch_call_fingerprint(entered_at) != thread->call_fingerprints[depth - 1])
            open = depth - 1;
    }
    frames_abandon_down_to(thread, open);
}

void graph_end_dead_calls(struct thread *thread, uintptr_t stack_pointer, bool is_tail_call)
{
    for (uint32_t depth = thread_stored_depth(thread); depth; depth--) {
        const struct frame *top = &thread_frames(thread)[depth - 1];
        if (top->stack_pointer == stack_pointer ? is_tail_call
                                                : encloses(thread, top->stack_pointer, stack_pointer))
            break;
        frame_close(thread, depth, WIDE_ABANDONED);
    }
    if (UNLIKELY(thread_infers_an_end(thread)) && stack_is_own(thread, stack_pointer))
        end_overwritten_calls(thread, stack_pointer);
}

void frames_infer_ends(struct thread *thread, uint32_t depth, uintptr_t stack_pointer)
{
    for (; depth && thread_frames(thread)[depth - 1].stack_pointer == stack_pointer; depth--) {
        thread->call_fingerprints[depth - 1] = arch_call_fingerprint(stack_pointer);
        thread_frames(thread)[depth - 1].inference |= FRAME_END_IS_INFERRED;
    }
    thread_choose_path(thread);
}

bool frame_has_return_address(const struct thread *thread, uint32_t index, uintptr_t address)
{
    uint32_t fingerprint = thread->call_fingerprints[index];
    return fingerprint == (uint32_t)stub_look_behind(address) ||
           (stub_at(address) && fingerprint / STUB_CODE_BYTES == (uint32_t)address / STUB_CODE_BYTES);
}

uint32_t frames_find(const struct thread *thread, uintptr_t stack_pointer, uintptr_t return_address)
{
    uint32_t depth = thread_stored_depth(thread);
    for (; depth; depth--) {
        const struct frame *frame = &thread_frames(thread)[depth - 1];
        if (frame->stack_pointer == stack_pointer && !(frame->inference & FRAME_END_IS_INFERRED) &&
            (!return_address || frame_has_return_address(thread, depth - 1, return_address)))
            break;
    }
    return depth;
}

uint32_t frames_follow_to(struct thread *thread, uintptr_t stack_pointer, uintptr_t return_address)
{
    uint32_t depth = frames_find(thread, stack_pointer, return_address);
    if (depth)
        return depth;
    switches_follow(thread, stack_pointer, false);
    return frames_find(thread, stack_pointer, return_address);
}

void frames_end_unwound(struct thread *thread, uintptr_t stack_pointer)
{
    for (uint32_t depth = thread_stored_depth(thread); depth; depth--) {
        const struct frame *top = &thread_frames(thread)[depth - 1];
        if (encloses(thread, top->stack_pointer, stack_pointer))
            break;
        frame_close(thread, depth,
                    top->inference & FRAME_END_IS_INFERRED ? WIDE_ABANDONED : PENDING_NAMED_EXIT);
    }
}
