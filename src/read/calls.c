/* Turns each kind of record into events. Which thread a record is of, and what is missing before it, is for
 * runs.c. */
#include "read/calls.h"

#include "event/builtin_events.h"
#include "read/call_stack.h"
#include "read/coroutines.h"
#include "read/plain_calls.h"
#include "read/runs.h"
#include "read/threads.h"

/* Ends the call at `depth`, whose entry was not seen. */
static void close_unknown(struct calls *calls, struct thread_state *thread, struct event event)
{
    close_unseen(calls, thread, event.depth);
    event.kind = EVENT_EXIT;
    event.flags |= EVENT_ENTRY_UNSEEN;
    event.time = thread->stack.last_time;
    calls->has_broken_part |=
        thread->has_passed_checkpoint && excess_over(event.time, event.duration) < calls->learning_since;
    event.self = min_u64(thread->stack.unknown_self, event.duration);
    /* Under a threshold, the caller knows which part of the stack's overhead is this call's. */
    set_overhead(&event,
                 event.self_reasons & REASON_THRESHOLD
                     ? event.overhead
                     : thread->stack.ledger.total - thread->stack.overhead_before_gap,
                 thread->stack.unknown_account.own);
    thread->stack.unknown_self = 0;
    thread->stack.unknown_account = (struct overhead_account){0};
    show_values(thread, &event, 0, thread->ending);
    emit(calls, thread, event.time, &event);
}

static void take_switch(struct calls *calls, struct thread_state *thread, const struct event *event)
{
    struct switch_record record = {0};
    record_copy(event->record, &record, sizeof record);
    /* If a thread leaves the CPU twice in a row, a record is missing, and the time between is not counted. */
    if (record.state == SCHED_UNKNOWN)
        end_off_cpu(calls, thread, event->time);
    thread->off_cpu_since = record.state == SCHED_UNKNOWN ? 0 : event->time;
    thread->is_preempted = record.state == STATE_PREEMPTED;
}

/* Whether the head, just after the entry of `function`, is its exit, with only a new sub-buffer between. */
static bool is_split_leaf(const struct thread_state *thread, const struct stream *stream, uint32_t function,
                          uint64_t entered)
{
    const struct raw_record *head = &stream->head;
    const struct sync_payload *sync = &stream->sync;
    if (head->starts_run &&
        (sync->thread != thread->task.id || sync->run != thread->runs || sync->cpu != thread->cpu ||
         stream->lost || stream->waited || stream->has_passed || stack_has_changed(thread, stream->stack) ||
         sync->flags >> SYNC_HANDLERS_SHIFT != thread->handlers))
        return false;
    return head->type == WIDE_DEEP_EXIT || (head->type == WIDE_EXIT && head->function == function &&
                                            head->time - span_duration(head->value) == entered);
}

static void take_result(struct thread_state *thread, const struct raw_record *record)
{
    thread->result_of = record->function;
    thread->result = record->value;
}

/* Takes the head, which is the exit of the call that `event` has begun. */
static void take_leaf_with_values(struct calls *calls, struct thread_state *thread, struct stream *stream,
                                  struct event event, uint32_t arguments_at, struct values_cost of_entry)
{
    struct values_cost of_exit = cost_of_head(thread, stream);
    thread->stack.ledger.debt += of_entry.before;
    show_values(thread, &event, arguments_at,
                (struct value_records){.result = stream->head.has_values ? stream->values.result : NULL});
    emit_leaf(calls, thread, &event, stream->head.time, of_entry.after + of_exit.before);
    thread->stack.ledger.debt += of_exit.after;
    if (arguments_at)
        thread->stack.arguments.count = arguments_at - 1;
    stream_advance(stream);
}

/* `has_values` is the head's, as a constant. */
ALWAYS_INLINE void take_entry(struct calls *calls, struct thread_state *thread, struct stream *stream,
                              bool has_values)
{
    struct event event = {
        .depth = thread->stack.depth, .function = stream->head.function, .time = stream->head.time};
    bool is_kernels = stream->sync.flags & SYNC_BY_TID;
    if (UNLIKELY(stream->head.is_untimed) && calls->sink->estimates_times && !calls->estimates) {
        /* The trace gave no notice of untimed calls. The head is left for untimed_hold(). */
        calls->learning_since = event.time;
        calls->estimates = true;
        return;
    }
    if (UNLIKELY(stream->head.is_untimed)) {
        note_untimed_entry(thread, &event);
        calls->reasons |= REASON_UNTIMED;
        /* It starts a run, so its own time is true, but its exit's may have to be estimated. */
        if (calls->estimates) {
            stream_advance(stream);
            emit_entry(calls, thread, &event, (struct open_call){0});
            return;
        }
    }
    struct values_cost cost = has_values ? cost_of_head(thread, stream) : (struct values_cost){0};
    uint32_t arguments_at = has_values && thread->stack.open.count < CALLS_MAX_OPEN
                                ? keep_values(&thread->stack, stream->values.arguments)
                                : 0;
    stream_advance(stream);
    if (UNLIKELY(stream->head.type == WIDE_RESULT) && !stream->head.starts_run) {
        take_result(thread, &stream->head);
        stream_advance(stream);
    }
    if (LIKELY(stream->head.time <= calls->horizon || is_kernels) &&
        (LIKELY(stream->head.type == RAW_EXIT && !stream->head.starts_run) ||
         UNLIKELY(stream->head.type < RAW_ENTRY &&
                  is_split_leaf(thread, stream, event.function, event.time)))) {
        if (UNLIKELY(stream->head.starts_run))
            runs_start(calls, stream);
        if (UNLIKELY(has_values || stream->head.has_values)) {
            take_leaf_with_values(calls, thread, stream, event, arguments_at, cost);
            return;
        }
        uint64_t end = stream->head.time;
        stream_advance(stream);
        emit_leaf(calls, thread, &event, end, 0);
    } else {
        show_values(thread, &event, arguments_at, (struct value_records){0});
        thread->stack.ledger.debt += cost.before;
        emit_entry(calls, thread, &event,
                   (struct open_call){.arguments_at = arguments_at, .is_kernels = is_kernels});
        thread->stack.ledger.debt += cost.after;
    }
}

static __attribute__((noinline)) void take_entry_with_values(struct calls *calls, struct thread_state *thread,
                                                             struct stream *stream)
{
    take_entry(calls, thread, stream, true);
}

/* Takes an exit that carries no duration, and ends whichever call is innermost. */
static void take_bare_exit(struct calls *calls, struct thread_state *thread, const struct raw_record *record)
{
    const struct open_call *call = innermost(thread);
    if (call && !call->seen_until) {
        close_last(calls, thread, record->time, END_SEEN);
    } else if (!call && thread->stack.open.count == CALLS_MAX_OPEN) {
        thread->stack.depth--;
    } else {
        bool is_named = record->type == WIDE_DEEP_EXIT;
        close_unknown(calls, thread,
                      (struct event){
                          .flags = EVENT_INEXACT | (call ? EVENT_NOT_A_CALL : 0),
                          .depth = (uint32_t)(is_named ? record->value : excess_over(thread->stack.depth, 1)),
                          .function = is_named ? record->function : 0});
    }
}

static uint16_t span_flags(uint64_t span)
{
    return span & SPAN_INHERITED ? EVENT_NOT_A_CALL : 0;
}

/* Takes an exit that carries its call's duration, and so says when the call began. False if it ends no call.
 */
static bool take_span(struct calls *calls, struct thread_state *thread, const struct raw_record *record)
{
    struct call_end ending = END_SEEN;
    if (is_late_end(record))
        ending = (struct call_end){EVENT_INEXACT | (record->type == WIDE_INFERRED ? EVENT_END_INFERRED : 0),
                                   REASON_INFERRED};
    uint64_t end = ending.flags ? thread->stack.last_time : record->time;
    /*
     * The calls of an abandoned coroutine are noticed only when its stack is reused. They end where the
     * coroutine was suspended.
     */
    if (ending.flags && end == thread->stack.noticed_at)
        end = thread->stack.resumed_at - thread->stack.last_suspension;
    /* If records were lost just before this one, the call may have ended at any time. */
    if (ending.flags && end == thread->stack.gap_ended_at)
        end = 0;
    uint64_t entered = excess_over(record->time, span_duration(record->value));
    uint32_t depth = span_depth(record->value);
    struct pairing pairing = pair_exit(OPEN_CALLS(thread->stack.open),
                                       (struct exit_clues){{.time = entered, .function = record->function},
                                                           .has_time = true,
                                                           .has_function = true});
    /* Untimed calls share their entry times, so an outer one may match the exit of one whose entry is unseen.
     */
    if (pairing.has_entry && (innermost(thread) || depth + 1 != thread->stack.depth)) {
        /* Calls beyond the thread's shadow stack are abandoned without records of their own. */
        while (thread->stack.open.count > pairing.outer + 1 && !last_open_call(thread)->seen_until)
            close_last(calls, thread, thread->stack.last_time, (struct call_end){.flags = EVENT_INEXACT});
        close_all_but(calls, thread, pairing.outer + 1);
        close_last(calls, thread, end ? end : last_open_call(thread)->seen_until, ending);
        return true;
    }
    /*
     * A signal handler that jumps out of a hook can leave a frame on the shadow stack whose entry was never
     * recorded, whose exit has been recorded already, or whose entry time was not yet stored.
     */
    if (depth >= thread->stack.depth || depth >= SHADOW_STACK_FRAMES)
        return false;
    const struct open_call *call = innermost(thread);
    if (call && !call->seen_until && call->entry.depth == depth && call->entry.function == record->function) {
        close_last(calls, thread, end, ending);
        return true;
    }
    struct event event = {.flags = ending.flags | span_flags(record->value),
                          .reasons = ending.reasons,
                          .depth = depth,
                          .function = record->function,
                          .duration = excess_over(end, entered)};
    if (record->is_untimed) {
        mark_untimed(&event);
        calls->reasons |= REASON_UNTIMED;
        thread->stack.has_untimed = true;
    }
    close_unknown(calls, thread, event);
    if (record->is_untimed)
        doubt_innermost(thread, REASON_UNTIMED);
    return true;
}

static void take_slow_call(struct calls *calls, struct thread_state *thread, const struct raw_record *record)
{
    uint32_t depth = span_depth(record->value);
    uint64_t duration = span_duration(record->value);
    uint64_t suspended = min_u64(thread->slow_call_suspended, duration);
    struct slow_callees *callees = ARRAY_AT(thread->stack.slow_callees, depth + 1);
    thread->stack.unknown_self = excess_over(duration - suspended, callees->time);
    uint64_t overhead =
        callees->overhead + min_u64(thread->stack.unknown_account.own, thread->stack.unknown_self);
    callees[0] = (struct slow_callees){0};
    callees[-1].time += duration - suspended;
    callees[-1].overhead += overhead;
    thread->slow_call_suspended = 0;
    if (!trace_hides(calls->trace, thread->cpu, record->time))
        calls->reasons |= REASON_THRESHOLD;
    close_unknown(calls, thread,
                  (struct event){.flags = span_flags(record->value),
                                 .depth = depth,
                                 .function = record->function,
                                 .duration = duration,
                                 .suspended = suspended,
                                 .overhead = overhead,
                                 .self_reasons = REASON_THRESHOLD});
}

/* Turns an imported EVENT_ID_CALL_DETAILS into an EVENT_FUNCTION. A malformed one stays as it is. */
static void take_call_details(const struct raw_record *record, struct event *event)
{
    struct call_details details;
    if (record->value <= sizeof details || record->fields[record->value - 1])
        return;
    __builtin_memcpy(&details, record->fields, sizeof details);
    event->kind = EVENT_FUNCTION;
    event->function = details.function & FUNCTION_ID_MASK;
    event->caller = details.caller;
    event->details = record->fields;
}

/* Returns false if the thread has ended. */
static bool take_other(struct calls *calls, struct thread_state *thread, const struct raw_record *record)
{
    struct event event = {.depth = thread->stack.depth, .function = record->function, .time = record->time};
    calls->found_at = record->time;
    thread->heard_until = max_u64(thread->heard_until, record->time);
    if (!is_late_end(record) && !thread->stretch.segments.count)
        pass_time(calls, thread, record->time);
    switch (record->type) {
    case WIDE_CALLER:
        event.kind = EVENT_FUNCTION;
        event.caller = record->value;
        show_values(thread, &event, 0, thread->ending);
        break;
    case RAW_EVENT:
        event.kind = EVENT_RECORD;
        event.record =
            (struct event_record){record->fields - FTRAIL_COMMON_BYTES, record->value + FTRAIL_COMMON_BYTES};
        if (event.function == calls->switch_id)
            take_switch(calls, thread, &event);
        else if (event.function == EVENT_ID_CALL_DETAILS)
            take_call_details(record, &event);
        break;
    case WIDE_ENTRY_ONLY:
        doubt_innermost(thread, REASON_INFERRED);
        event.kind = EVENT_CALL;
        event.flags = EVENT_INEXACT;
        show_values(thread, &event, 0, thread->ending);
        break;
    case WIDE_STRAY_EXIT:
        doubt_innermost(thread, REASON_SWITCH);
        thread->stack.may_be_shared = true;
        event.kind = EVENT_EXIT;
        event.flags = EVENT_INEXACT | EVENT_ENTRY_UNSEEN | EVENT_NOT_A_CALL;
        break;
    case WIDE_EXIT:
    case WIDE_ABANDONED:
    case WIDE_INFERRED:
        if (take_span(calls, thread, record) && is_late_end(record))
            doubt_innermost(thread, REASON_INFERRED);
        thread->stack.may_be_shared |= record->type == WIDE_ABANDONED && thread->stack.name.id;
        return true;
    case WIDE_SLOW_CALL:
        take_slow_call(calls, thread, record);
        return true;
    case WIDE_DEEP_EXIT:
        take_bare_exit(calls, thread, record);
        return true;
    case WIDE_RESULT:
        take_result(thread, record);
        return true;
    case WIDE_SUSPENDED:
        thread->slow_call_suspended = record->value;
        return true;
    case WIDE_THREAD_END:
        runs_end_thread(calls, thread, true);
        return false;
    default:
        return true;
    }
    emit(calls, thread, event.time, &event);
    return true;
}

ALWAYS_INLINE void take_short_exit(struct calls *calls, struct thread_state *thread,
                                   const struct raw_record *record)
{
    pass_time(calls, thread, record->time);
    if (LIKELY(innermost(thread)))
        close_last(calls, thread, record->time, END_SEEN);
    else
        take_bare_exit(calls, thread, record);
}

/* For a head that is neither an entry nor the thread's end. */
static void take_with_values(struct calls *calls, struct thread_state *thread, const struct stream *stream)
{
    struct values_cost cost = cost_of_head(thread, stream);
    thread->stack.ledger.debt += cost.before;
    thread->ending = stream->values;
    if (stream->head.type == RAW_EXIT)
        take_short_exit(calls, thread, &stream->head);
    else
        take_other(calls, thread, &stream->head);
    thread->ending = (struct value_records){0};
    thread->stack.ledger.debt += cost.after;
}

void calls_consume(struct calls *calls, struct stream *stream, uint64_t until)
{
    const struct raw_record *head = &stream->head;
    struct thread_state *thread = head->starts_run ? NULL : threads_find(calls, &stream->sync);
    if (thread)
        runs_resume(calls, thread, stream);
    do {
        bool starts_run = head->starts_run || !thread;
        if (UNLIKELY(starts_run))
            thread = runs_start(calls, stream);
        /* The first record of a thread's own run has a true time, and runs_start() has ended its stretch. */
        if (UNLIKELY(calls->estimates) && (!starts_run || (stream->sync.flags & SYNC_BY_TID)) &&
            untimed_hold(calls, thread, stream)) {
            stream_advance(stream);
            continue;
        }
        if (head->type == RAW_ENTRY && plain_calls_may_start(calls, thread, stream)) {
            plain_calls_take(calls, thread, stream);
            continue;
        }
        if (head->type == RAW_ENTRY) {
            pass_time(calls, thread, head->time);
            if (UNLIKELY(head->has_values))
                take_entry_with_values(calls, thread, stream);
            else
                take_entry(calls, thread, stream, false);
            continue;
        }
        if (UNLIKELY(head->has_values) && head->type != WIDE_THREAD_END) {
            take_with_values(calls, thread, stream);
        } else if (LIKELY(head->type == RAW_EXIT)) {
            take_short_exit(calls, thread, head);
        } else if (head->type == WIDE_THREAD_END && (stream->sync.flags & SYNC_BY_TID)) {
            /*
             * The collector notices a thread's end late, so the time since its last record is not given to
             * its calls.
             */
            runs_end_thread(calls, thread, false);
            thread = NULL;
        } else if (!take_other(calls, thread, head)) {
            thread = NULL;
        }
        stream_advance(stream);
    } while (head->time <= until && head->type != RAW_NONE && !calls->sink->done);
    runs_note_interruption(calls, stream);
}
