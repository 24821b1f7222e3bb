/* What calls.c, runs.c and coroutines.c share: passing time to a stack's open calls, and ending them. */
#pragma once

#include "read/calls.h"
#include "read/untimed.h"

/* Fits an event to the start of the selected time. False if nothing is left of it. */
static inline bool clip(const struct calls *calls, struct event *event)
{
    if (event->kind == EVENT_CALL) {
        event->kind = EVENT_EXIT;
        event->time += event->duration;
        event->self = excess_over(event->time, calls->from);
    }
    event->flags |= EVENT_ENTRY_UNSEEN;
    event->self_reasons |= REASON_PARTIAL;
    /* A call whose end is inexact may have lasted into the selected time, though no record shows that. */
    if (event->time < calls->from && event->reasons && calls->found_at >= calls->from) {
        event->flags |= EVENT_EXIT_UNSEEN | EVENT_NOT_A_CALL;
        event->time = calls->from;
        event->duration = 0;
    }
    return event->time >= calls->from;
}

/* Gives a default reason to a call that lacks its entry or its exit. */
static inline void qualify(const struct call_stack *stack, struct event *event)
{
    if ((event->flags & (EVENT_INEXACT | EVENT_ENDS_WITH_THREAD)) == EVENT_INEXACT &&
        !(event->reasons & ~REASON_UNTIMED))
        event->reasons |= REASON_PARTIAL;
    if ((event->flags & EVENT_ENTRY_UNSEEN) && !(event->self_reasons & ~REASON_UNTIMED))
        event->self_reasons |= REASON_PARTIAL;
    /* What is known of such a call reaches up to a record whose time may be an estimate. */
    if (stack->has_untimed && event->kind <= EVENT_CALL)
        *(event->flags & EVENT_INEXACT ? &event->reasons : &event->self_reasons) |= REASON_UNTIMED;
    event->self_reasons |= event->reasons;
}

static inline bool has_general_doubts(const struct trace *trace)
{
    return trace->end.loss_counters[LOSS_UNSEEN_SWITCH] || timeline_has_jumps(&trace->timeline);
}

/* Adds the reasons that no record of the call shows. */
static inline void add_general_doubts(const struct trace *trace, struct event *event)
{
    bool is_call = event->kind == EVENT_EXIT || event->kind == EVENT_CALL;
    if (is_call && trace->end.loss_counters[LOSS_UNSEEN_SWITCH])
        event->self_reasons |= REASON_SWITCH;
    uint64_t end = event_is_pause(event) ? event->time + event->duration : event_end(event);
    if ((is_call || event->duration) &&
        timeline_may_jump(&trace->timeline, excess_over(end, event->duration), end)) {
        event->reasons |= REASON_CLOCK;
        event->self_reasons |= REASON_CLOCK;
    }
}

/* Copies a record of values to the end of the stack's `arguments`. Returns its place there, plus 1. */
static inline uint32_t keep_values(struct call_stack *stack, const uint8_t *record)
{
    size_t start = stack->arguments.count;
    if (!record || value_record_bytes(record) > VALUES_MAX_BYTES)
        return 0;
    ARRAY_APPEND(stack->arguments, record, value_record_bytes(record));
    return (uint32_t)start + 1;
}

/* What recording the values of the stream's head has cost, if the thread's calls are charged. */
ALWAYS_INLINE struct values_cost cost_of_head(const struct thread_state *thread, const struct stream *stream)
{
    if (LIKELY(!stream->head.has_values) || !thread->costs)
        return (struct values_cost){0};
    struct values_cost arguments = cost_of_record(stream->value_costs, stream->values.arguments);
    struct values_cost result = cost_of_record(stream->value_costs, stream->values.result);
    return (struct values_cost){arguments.before + result.before, arguments.after + result.after};
}

/* Gives the event that is emitted next its values, if it has any. */
ALWAYS_INLINE void show_values(struct thread_state *thread, struct event *event, uint32_t arguments_at,
                               struct value_records records)
{
    if (LIKELY(!arguments_at && !records.arguments && !records.result))
        return;
    event->flags |= EVENT_HAS_VALUES;
    thread->shown = records;
    thread->shown_arguments_at = arguments_at;
}

ALWAYS_INLINE void emit(struct calls *calls, struct thread_state *thread, uint64_t start, struct event *event)
{
    size_t outer = thread->stack.open.count - (event->kind == EVENT_ENTRY);
    const struct open_call *parent = outer ? &thread->stack.open.items[outer - 1] : NULL;
    event->parent = parent && parent->entry.depth + 1U == event->depth ? parent->entry.function : 0;
    event->task = &thread->task;
    event->cpu = thread->cpu;
    event->flags |= thread->flags;
    event->context = thread->context;
    if (UNLIKELY(event->flags & (EVENT_INEXACT | EVENT_ENTRY_UNSEEN)))
        qualify(&thread->stack, event);
    if (UNLIKELY(thread->result_of) && (event->kind == EVENT_EXIT || event->kind == EVENT_CALL) &&
        thread->result_of == event->function && !calls->sink->adds_up_time) {
        event->flags |= EVENT_HAS_RESULT;
        event->result = thread->result;
        thread->result_of = 0;
    }
    if (UNLIKELY(start < calls->from) && !clip(calls, event))
        return;
    if (UNLIKELY(has_general_doubts(calls->trace)))
        add_general_doubts(calls->trace, event);
    calls->sink->take(calls->sink, event);
}

/* The innermost of the calls whose entries were seen. There must be one. */
ALWAYS_INLINE struct open_call *last_open_call(const struct thread_state *thread)
{
    return &thread->stack.open.items[thread->stack.open.count - 1];
}

/* The innermost call, or NULL if its entry was not seen. */
ALWAYS_INLINE struct open_call *innermost(const struct thread_state *thread)
{
    struct open_call *last = thread->stack.open.count ? last_open_call(thread) : NULL;
    return last && last->entry.depth + 1U == thread->stack.depth ? last : NULL;
}

/* Gives the time since the thread's last record to its innermost call. */
ALWAYS_INLINE void pass_time(const struct calls *calls, struct thread_state *thread, uint64_t now)
{
    struct open_call *call = innermost(thread);
    *(LIKELY(call) ? &call->self : &thread->stack.unknown_self) +=
        excess_over(now, max_u64(thread->stack.last_time, calls->from));
    thread->stack.last_time = max_u64(thread->stack.last_time, now);
}

static inline void end_off_cpu(struct calls *calls, struct thread_state *thread, uint64_t now)
{
    uint64_t start = max_u64(thread->off_cpu_since, calls->from);
    bool is_cut = thread->off_cpu_since < calls->from || calls->found_at == UINT64_MAX;
    struct event pause = {.kind = EVENT_OFF_CPU,
                          .flags = thread->is_preempted ? EVENT_PREEMPTED : 0,
                          .reasons = is_cut ? REASON_PARTIAL : 0,
                          .depth = thread->stack.depth,
                          .time = start,
                          .duration = excess_over(now, start)};
    if (thread->off_cpu_since && pause.duration && thread->stretch.segments.count)
        untimed_hold_pause(thread, &pause);
    else if (thread->off_cpu_since && pause.duration)
        emit(calls, thread, start, &pause);
    thread->off_cpu_since = 0;
}

/* Charges the innermost call for the hooks of a call that it makes now. */
ALWAYS_INLINE void charge_caller(struct thread_state *thread, const struct event *callee)
{
    struct call_stack *stack = &thread->stack;
    struct open_call *call = innermost(thread);
    overhead_charge(&stack->ledger, LIKELY(call) ? &call->account : &stack->unknown_account,
                    LIKELY(call) ? call->self : stack->unknown_self,
                    thread->costs[callee->flags & EVENT_UNTIMED ? LEVEL_UNTIMED : LEVEL_TIMED].outside,
                    thread->most_debt);
}

/* An end that was not seen can cut a call short of overhead that it had been charged. */
ALWAYS_INLINE void set_overhead(struct event *event, uint64_t overhead, uint64_t self_overhead)
{
    event->self_overhead = min_u64(self_overhead, event->self);
    event->overhead = min_u64(
        overhead, excess_over(event->duration, event->suspended + event->self - event->self_overhead));
}

/* Marks the innermost call's self time as inexact, since some of it may have been spent elsewhere. */
static inline void doubt_innermost(const struct thread_state *thread, enum reason reason)
{
    struct open_call *call = innermost(thread);
    if (call)
        call->self_reasons |= reason;
}

ALWAYS_INLINE void mark_untimed(struct event *event)
{
    event->flags |= EVENT_UNTIMED;
    event->reasons |= REASON_UNTIMED;
    event->self_reasons |= REASON_UNTIMED;
}

ALWAYS_INLINE void note_untimed_entry(struct thread_state *thread, struct event *event)
{
    mark_untimed(event);
    doubt_innermost(thread, REASON_UNTIMED);
    thread->stack.has_untimed = true;
}

/* Emits a call that began at `event->time`, and made no other. Its values have cost `owed_inside` within it.
 */
ALWAYS_INLINE void emit_leaf(struct calls *calls, struct thread_state *thread, struct event *event,
                             uint64_t end, uint64_t owed_inside)
{
    event->kind = EVENT_CALL;
    event->self = event->duration = excess_over(end, event->time);
    thread->stack.last_time = max_u64(thread->stack.last_time, end);
    if (thread->costs) {
        charge_caller(thread, event);
        thread->stack.ledger.debt += owed_inside;
        struct overhead_account account = {0};
        overhead_charge(&thread->stack.ledger, &account, excess_over(end, max_u64(event->time, calls->from)),
                        thread->costs[event->flags & EVENT_UNTIMED ? LEVEL_UNTIMED : LEVEL_TIMED].inside,
                        thread->most_debt);
        event->overhead = event->self_overhead = account.own;
    }
    if (UNLIKELY(calls->estimates))
        untimed_learn(calls, thread, event, NULL);
    emit(calls, thread, event->time, event);
}

/* Opens a call. The caller sets those members of `call` that do not follow from the event. */
ALWAYS_INLINE void emit_entry(struct calls *calls, struct thread_state *thread, struct event *event,
                              struct open_call call)
{
    if (thread->costs)
        charge_caller(thread, event);
    if (LIKELY(thread->stack.open.count < CALLS_MAX_OPEN)) {
        event->kind = EVENT_ENTRY;
        call.entry = (struct call_entry){event->time - call.late_by, event->function, thread->stack.depth};
        call.suspended_before = thread->stack.suspended;
        call.overhead_before = thread->stack.ledger.total;
        call.is_untimed = event->flags & EVENT_UNTIMED;
        ARRAY_PUSH(thread->stack.open, call);
    } else {
        event->kind = EVENT_CALL;
        event->flags |= EVENT_INEXACT;
    }
    thread->stack.depth++;
    emit(calls, thread, event->time, event);
}

struct call_end {
    uint16_t flags;
    uint16_t reasons;
};

#define END_SEEN ((struct call_end){0})
#define END_UNSEEN ((struct call_end){.flags = EVENT_EXIT_UNSEEN | EVENT_INEXACT})

/* Ends the last of the open calls whose entry was seen. */
ALWAYS_INLINE void close_last(struct calls *calls, struct thread_state *thread, uint64_t end,
                              struct call_end ending)
{
    struct open_call *call = &thread->stack.open.items[--thread->stack.open.count];
    thread->stack.depth = call->entry.depth;
    struct event event = {.kind = EVENT_EXIT,
                          .flags = ending.flags,
                          .reasons = ending.reasons,
                          .self_reasons = call->self_reasons,
                          .suspended = thread->stack.suspended - call->suspended_before,
                          .depth = call->entry.depth,
                          .function = call->entry.function,
                          .time = thread->stack.last_time,
                          .duration = excess_over(end, call->entry.time + call->late_by),
                          .self = call->self};
    if (UNLIKELY(end < thread->stack.resumed_at))
        event.suspended = excess_over(event.suspended, thread->stack.last_suspension);
    if (UNLIKELY(call->seen_until))
        event.self_reasons |= REASON_PARTIAL;
    if (thread->costs && !call->is_kernels && !(ending.flags & EVENT_EXIT_UNSEEN))
        overhead_charge(&thread->stack.ledger, &call->account, call->self,
                        thread->costs[call->is_untimed ? LEVEL_UNTIMED : LEVEL_TIMED].inside,
                        thread->most_debt);
    bool ends_at_gap = call->seen_until && end <= call->seen_until;
    set_overhead(&event,
                 (UNLIKELY(ends_at_gap) ? call->overhead_until_gap : thread->stack.ledger.total) -
                     call->overhead_before,
                 call->account.own);
    /* This may be the exit of another coroutine's call. */
    if (UNLIKELY(thread->stack.may_be_shared) && call->entry.time < thread->stack.resumed_at) {
        event.reasons |= REASON_SWITCH;
        event.self_reasons |= REASON_SWITCH;
    }
    if (UNLIKELY(call->entry.time < thread->stack.doubted_until)) {
        event.self_reasons |= REASON_SWITCH;
        /* A call with an inexact end may have returned before the switch, and so never been suspended. */
        event.reasons |= event.reasons ? REASON_SWITCH : 0;
    }
    if (UNLIKELY(call->is_untimed))
        mark_untimed(&event);
    if (UNLIKELY(calls->estimates))
        untimed_learn(calls, thread, &event, call);
    show_values(thread, &event, call->arguments_at,
                (struct value_records){.result = ending.flags ? NULL : thread->ending.result});
    emit(calls, thread, call->entry.time + call->late_by, &event);
    if (UNLIKELY(call->arguments_at))
        thread->stack.arguments.count = call->arguments_at - 1;
}

/* Ends all but the first `outer` of the open calls. Their exits will never come. */
static inline void close_all_but(struct calls *calls, struct thread_state *thread, size_t outer)
{
    while (thread->stack.open.count > outer) {
        struct open_call *call = last_open_call(thread);
        /* The time since the gap may have been that of another call at its depth. */
        call->self = call->seen_until ? call->self_until_gap : call->self;
        call->account.own = call->seen_until ? call->self_overhead_until_gap : call->account.own;
        close_last(calls, thread, call->seen_until ? call->seen_until : thread->stack.last_time, END_UNSEEN);
    }
}

/* Ends the calls at `depth` and deeper in the same way. */
static inline void close_unseen(struct calls *calls, struct thread_state *thread, uint32_t depth)
{
    close_all_but(calls, thread, open_calls_around(OPEN_CALLS(thread->stack.open), depth));
    thread->stack.depth = depth;
}

/* Notes in each open call that the stack's next records are missing. */
static inline void begin_gap(struct call_stack *stack)
{
    for (size_t i = stack->open.count; i > 0 && !stack->open.items[i - 1].seen_until; i--) {
        stack->open.items[i - 1].seen_until = max_u64(stack->last_time, 1);
        stack->open.items[i - 1].self_until_gap = stack->open.items[i - 1].self;
        stack->open.items[i - 1].overhead_until_gap = stack->ledger.total;
        stack->open.items[i - 1].self_overhead_until_gap = stack->open.items[i - 1].account.own;
    }
}

/* Continues the running stack after a gap, at the depth and the time that `sync` gives. */
static inline void bridge_gap(struct calls *calls, struct thread_state *thread,
                              const struct sync_payload *sync)
{
    thread->stack.gaps += thread->stack.last_time != 0;
    begin_gap(&thread->stack);
    close_unseen(calls, thread, sync->depth);
    thread->stack.last_time = thread->stack.gap_ended_at = sync->time;
    thread->stack.unknown_self = 0;
    thread->stack.unknown_account = (struct overhead_account){0};
    thread->stack.overhead_before_gap = thread->stack.ledger.total;
    thread->stack.has_gap = false;
}
