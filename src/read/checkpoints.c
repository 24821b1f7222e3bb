#include "read/checkpoints.h"

#include "read/call_stack.h"

#include <string.h>

/* Leaves the thread as one that estimates no times would be, with nothing held back. */
static void settle(struct calls *calls, struct thread_state *thread)
{
    if (calls->trace->expects_untimed) {
        uint64_t end = max_u64(thread->stack.last_time, thread->heard_until);
        end = max_u64(end, thread->stretch.segments.count ? thread->stretch.stamp : 0);
        untimed_release(calls, thread, end, STRETCH_ENDS_THEN);
        pass_time(calls, thread, end);
    }
    uint64_t off_cpu_since = thread->off_cpu_since;
    end_off_cpu(calls, thread, thread->stack.last_time);
    thread->off_cpu_since = off_cpu_since ? max_u64(off_cpu_since, thread->stack.last_time) : 0;
}

static struct event part_of(const struct call_stack *stack, const struct open_call *call,
                            enum event_kind kind)
{
    struct event event = {.kind = kind,
                          .flags = EVENT_AT_CHECKPOINT | EVENT_NOT_A_CALL,
                          .depth = call->entry.depth,
                          .function = call->entry.function,
                          .time = stack->last_time,
                          .duration = excess_over(stack->last_time, call->entry.time + call->late_by),
                          .self = call->self,
                          .self_reasons = call->self_reasons};
    set_overhead(&event, stack->ledger.total - call->overhead_before, call->account.own);
    if (call->is_untimed)
        mark_untimed(&event);
    return event;
}

static void emit_exits(struct calls *calls, struct thread_state *thread)
{
    struct call_stack *stack = &thread->stack;
    size_t count = stack->open.count;
    while (stack->open.count) {
        const struct open_call *call = &stack->open.items[--stack->open.count];
        struct event event = part_of(stack, call, EVENT_EXIT);
        calls->has_broken_part |= call->seen_until != 0;
        show_values(thread, &event, call->arguments_at, (struct value_records){0});
        emit(calls, thread, event.time, &event);
    }
    stack->open.count = count;
}

void checkpoints_go_on(struct calls *calls, struct thread_state *thread)
{
    struct call_stack *stack = &thread->stack;
    size_t count = stack->open.count;
    thread->awaits_entries = false;
    for (stack->open.count = 0; stack->open.count < count;) {
        const struct open_call *call = &stack->open.items[stack->open.count++];
        struct event event = part_of(stack, call, EVENT_ENTRY);
        show_values(thread, &event, call->arguments_at, (struct value_records){0});
        emit(calls, thread, event.time, &event);
    }
}

static void forget(struct call_stack *stack)
{
    stack->has_untimed = false;
    for (size_t i = 0; i < stack->open.count; i++) {
        struct open_call *call = &stack->open.items[i];
        *call = (struct open_call){.entry = call->entry,
                                   .seen_until = call->seen_until,
                                   .suspended_before = call->suspended_before,
                                   .arguments_at = call->arguments_at,
                                   .is_kernels = call->is_kernels,
                                   .is_untimed = call->is_untimed};
        stack->has_untimed |= call->is_untimed;
    }
    stack->unknown_self = stack->overhead_before_gap = 0;
    stack->unknown_account = (struct overhead_account){0};
    stack->ledger = (struct overhead_ledger){0};
}

void checkpoints_pass(struct calls *calls, uint64_t time)
{
    for (size_t i = 0; i < calls->threads.count; i++) {
        struct thread_state *thread = calls->threads.items[i];
        if (calls->coroutines.items[i] && !calls->coroutines.items[i]->thread)
            forget(&calls->coroutines.items[i]->stack);
        if (!thread || thread->awaits_entries)
            continue;
        settle(calls, thread);
        if (calls->adds_up_parts)
            emit_exits(calls, thread);
        forget(&thread->stack);
        if (thread->stack.name.id)
            forget(&thread->own);
        thread->awaits_entries = thread->has_passed_checkpoint = calls->adds_up_parts;
    }
    if (calls->samples.capacity)
        memset(calls->samples.items, 0, calls->samples.capacity * sizeof *calls->samples.items);
    calls->learning_since = time;
}

void checkpoints_bridge_skip(struct calls *calls, struct thread_state *thread, const struct stream *stream)
{
    struct call_stack *stack = &thread->stack;
    /* With no duration, they are too short for whoever asked for the plan. */
    while (stack->open.count && last_open_call(thread)->entry.depth >= stream->skipped_to)
        close_last(calls, thread, 0, END_SEEN);
    stack->depth = stream->sync.depth;
    stack->last_time = max_u64(stack->last_time, stream->sync.time);
}
