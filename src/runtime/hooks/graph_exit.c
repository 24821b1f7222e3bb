/* Ends the calls that return, whether in place or through a stub. */
#include "arch/hooks.h"
#include "runtime/events/probe_fetch.h"
#include "runtime/hooks/frames.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/secondary.h"
#include "runtime/hooks/stubs.h"

static void record_result(struct thread *thread, uint32_t depth, const struct hooked_call *call)
{
    const struct frame *frame = &thread_frames(thread)[depth - 1];
    if (frame->flags & FRAME_PROBED)
        fetch_at_return(thread, frame, call);
    if (UNLIKELY(thread->secondary_graphs))
        secondary_record_result(thread, depth, arch_exit_register(call, RESULT_REGISTER));
    bool is_shown = !(frame->flags & FRAME_NO_ENTRY) ||
                    (!(frame->flags & (FRAME_HIDDEN | FRAME_SILENT)) &&
                     excess_over(graph_now(thread), frame->entered) >= runtime.thresh_ticks);
    if (thread->mode.records_results && is_shown)
        frame_record(thread, (struct pending_record){WIDE_RESULT, frame->function, depth,
                                                     .value = arch_exit_register(call, RESULT_REGISTER)});
}

/* For the exit of a recorded call that is not among the open ones, as after a switch that was missed. */
static void note_stray_exit(struct thread *thread)
{
    if (thread->forgotten) {
        thread->forgotten--;
        return;
    }
    const struct settings *settings = function_settings();
    if (runtime.join_count == 1 && (runtime.thresh_ticks || settings->globs[GLOBS_GRAPH_FUNCTION][0] ||
                                    settings->globs[GLOBS_GRAPH_NOTRACE][0]))
        runtime_count(LOSS_RESUMED, 1);
    if (!runtime.thresh_ticks)
        frame_record(thread, (struct pending_record){WIDE_STRAY_EXIT, .depth = LOAD(thread->shadow->depth)});
}

/* A call that has a stub was recorded. Of any other, only the calls that its exit shows to be dead give a
 * sign. */
static void leave_without_frame(struct thread *thread, uintptr_t stack_pointer, bool is_from_stub)
{
    uint32_t before = thread_stored_depth(thread);
    bool was_sure = !thread_infers_an_end(thread);
    /* The call may have just ended in place, on its way to a stub that it did not need. */
    bool has_just_ended =
        before < thread->capacity && thread_frames(thread)[before].stack_pointer == stack_pointer;
    graph_end_dead_calls(thread, stack_pointer, false);
    uint32_t depth = LOAD(thread->shadow->depth);
    if (is_from_stub && depth > thread->capacity)
        frame_close_unstored(thread, depth);
    else if (is_from_stub ? !has_just_ended : was_sure && depth < before)
        note_stray_exit(thread);
}

struct ended_call {
    uintptr_t stack_pointer;
    const struct hooked_call *returned; /* NULL if the call has ended without returning */
};

static void leave(void *context)
{
    const struct ended_call *ending = context;
    uintptr_t stack_pointer = ending->stack_pointer;
    uintptr_t address = ending->returned ? arch_return_address(ending->returned) : 0;
    struct thread *thread = thread_current();
    if (!thread)
        return;
    uint32_t depth = frames_follow_to(thread, stack_pointer, address);
    if (!ending->returned)
        frames_end_unwound(thread, stack_pointer);
    if (!depth)
        leave_without_frame(thread, stack_pointer,
                            !address ||
                                (stub_at(address) && address % STUB_CODE_BYTES == STUB_HOOK_RETURN_OFFSET));
    while (depth) {
        bool ends_its_caller_too = thread_frames(thread)[depth - 1].tail_calls;
        frames_abandon_down_to(thread, depth);
        if (ending->returned)
            record_result(thread, depth, ending->returned);
        frame_end(thread, depth, WIDE_EXIT, ending->returned);
        depth = ends_its_caller_too ? frames_find(thread, stack_pointer, 0) : 0;
    }
}

void graph_return(const struct hooked_call *call)
{
    hook_call_with_room(leave, &(struct ended_call){arch_entry_stack_pointer(call), call});
}

void graph_leave(uintptr_t stack_pointer)
{
    hook_call_with_room(leave, &(struct ended_call){stack_pointer, NULL});
}
