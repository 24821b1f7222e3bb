/* Ends the calls that an exception or a longjmp leaves. */
#include "arch/cpu.h"
#include "runtime/coroutine/switches.h"
#include "runtime/hooks/frames.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/stacks.h"

struct long_jump {
    uintptr_t from;
    uintptr_t to;
};

static void unwind(void *context)
{
    const struct long_jump *jump = context;
    struct thread *thread = thread_current();
    if (!thread)
        return;
    switches_follow(thread, jump->from, false);
    frames_end_unwound(thread, jump->to);
}

void graph_unwind(uintptr_t from, uintptr_t to)
{
    const struct thread *thread = thread_if_any();
    if (thread && thread->shadow)
        hook_call_with_room(unwind, &(struct long_jump){from, to});
}

void graph_land(const struct hooked_call *call)
{
    graph_unwind(arch_entry_stack_pointer(call) - CALL_PUSHED_BYTES, arch_entry_stack_pointer(call));
}

void graph_prepare_jump(struct thread *thread, uintptr_t from)
{
    switches_follow(thread, from, false);
    if (thread_infers_an_end(thread))
        graph_end_dead_calls(thread, from, true);
}

static void jump(void *context)
{
    uintptr_t from = ((const struct long_jump *)context)->from;
    uintptr_t to = ((const struct long_jump *)context)->to;
    struct thread *thread = thread_current();
    if (!thread)
        return;
    graph_prepare_jump(thread, from);
    writer_release_abandoned(thread, to);
    switches_take(thread, &(struct stack_switch){.from = from, .to = to});
    /*
     * A jump to a stack that could not be identified may only suspend the calls, so they get no proper exit.
     */
    bool ends_calls =
        thread->running.id || (stack_kind(thread, to) == OWN_STACK &&
                               (stack_kind(thread, from) != OTHER_STACK || thread->running.resumes));
    for (uint32_t depth = thread_stored_depth(thread); depth; depth--) {
        if (encloses(thread, thread_frames(thread)[depth - 1].stack_pointer, to))
            break;
        /*
         * The exit names its function. A signal handler may be jumping out of a hook whose entry was not yet
         * recorded, or whose exit already was, and a short exit would then close the wrong call.
         */
        frame_close(thread, depth, ends_calls ? PENDING_NAMED_EXIT : WIDE_ABANDONED);
    }
}

void graph_jump(uintptr_t from, uintptr_t to)
{
    const struct thread *thread = thread_if_any();
    if (thread && thread->shadow && to)
        hook_call_with_room(jump, &(struct long_jump){from, to});
}

struct context_stack {
    uintptr_t start;
    uintptr_t end;
    uintptr_t stack_pointer; /* of the caller of makecontext() */
};

static void note_context_stack(void *context)
{
    const struct context_stack *stack = context;
    struct thread *thread = thread_current();
    if (!thread || stack_kind(thread, stack->start) != OWN_STACK)
        return;
    /* Earlier local stacks are gone if the stack has since shrunk past them. */
    bool keeps_earlier = thread->local_stacks_end && (stack_kind(thread, stack->stack_pointer) != OWN_STACK ||
                                                      thread->local_stacks_end > stack->stack_pointer);
    thread->local_stacks_start =
        keeps_earlier ? min_u64(thread->local_stacks_start, stack->start) : stack->start;
    thread->local_stacks_end = keeps_earlier ? max_u64(thread->local_stacks_end, stack->end) : stack->end;
}

void graph_note_context_stack(uintptr_t start, size_t size)
{
    hook_call_with_room(note_context_stack,
                        &(struct context_stack){start, start + size, arch_stack_pointer()});
}
