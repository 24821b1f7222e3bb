/*
 * While a thread's runs follow each other without a gap, its depth is counted here, and the depth in a sync
 * record is ignored: a signal handler may have written that halfway through a hook. After a gap the sync
 * record gives the depth, and calls entered before the gap are recognised by the entry time that their exits
 * carry.
 */
#include "read/calls.h"

#include "base/text.h"
#include "select/builtin_events.h"

#include <stdio.h>
#include <string.h>

/* Fits an event to the start of the selected time. False if nothing is left of it. */
static bool clip(const struct calls *calls, struct event *event)
{
    if (event->kind == EVENT_CALL) {
        event->kind = EVENT_EXIT;
        event->time += event->duration;
        event->self = excess_over(event->time, calls->from);
    }
    event->flags |= EVENT_ENTRY_UNSEEN;
    return event->time >= calls->from;
}

ALWAYS_INLINE void emit(struct calls *calls, struct thread_state *thread, uint64_t start, struct event *event)
{
    size_t outer = thread->open.count - (event->kind == EVENT_ENTRY);
    const struct open_call *parent = outer ? &thread->open.items[outer - 1] : NULL;
    event->parent = parent && parent->depth + 1U == event->depth ? parent->function : 0;
    event->task = &thread->task;
    event->cpu = thread->cpu;
    event->flags |= thread->flags;
    event->context = thread->context;
    if (UNLIKELY(thread->result_of) && (event->kind == EVENT_EXIT || event->kind == EVENT_CALL) &&
        thread->result_of == event->function) {
        event->flags |= EVENT_HAS_RESULT;
        event->result = thread->result;
        thread->result_of = 0;
    }
    if (LIKELY(start >= calls->from) || clip(calls, event))
        calls->sink->take(calls->sink, event);
}

void calls_emit_lost(struct calls *calls, uint16_t cpu, uint64_t time, uint64_t count)
{
    if (count && time >= calls->from)
        calls->sink->take(calls->sink,
                          &(struct event){.kind = EVENT_LOST, .cpu = cpu, .time = time, .lost = count});
}

/* The innermost call, if its entry was seen. */
ALWAYS_INLINE struct open_call *innermost(const struct thread_state *thread)
{
    struct open_call *last = thread->open.count ? &thread->open.items[thread->open.count - 1] : NULL;
    return last && last->depth + 1U == thread->depth ? last : NULL;
}

/* Gives the time since the thread's last record to its innermost call. */
ALWAYS_INLINE void pass_time(const struct calls *calls, struct thread_state *thread, uint64_t now)
{
    struct open_call *call = innermost(thread);
    *(LIKELY(call) ? &call->self : &thread->unknown_self) +=
        excess_over(now, max_u64(thread->last_time, calls->from));
    thread->last_time = max_u64(thread->last_time, now);
}

/* Ends the last of the open calls whose entry was seen. */
ALWAYS_INLINE void close_last(struct calls *calls, struct thread_state *thread, uint64_t end, uint8_t flags)
{
    const struct open_call *call = &thread->open.items[--thread->open.count];
    thread->depth = call->depth;
    struct event event = {.kind = EVENT_EXIT,
                          .flags = flags,
                          .depth = call->depth,
                          .function = call->function,
                          .time = thread->last_time,
                          .duration = excess_over(end, call->entered),
                          .self = call->self};
    emit(calls, thread, call->entered, &event);
}

/* Ends the calls at `depth` and deeper, whose exits will never come. */
static void close_unseen(struct calls *calls, struct thread_state *thread, uint32_t depth)
{
    while (thread->open.count && thread->open.items[thread->open.count - 1].depth >= depth) {
        uint64_t seen_until = thread->open.items[thread->open.count - 1].seen_until;
        close_last(calls, thread, seen_until ? seen_until : thread->last_time,
                   EVENT_EXIT_UNSEEN | EVENT_INEXACT);
    }
    thread->depth = depth;
}

/* Ends the call at `depth`, whose entry was not seen. */
static void close_unknown(struct calls *calls, struct thread_state *thread, struct event event)
{
    close_unseen(calls, thread, event.depth);
    event.kind = EVENT_EXIT;
    event.flags |= EVENT_ENTRY_UNSEEN;
    event.time = thread->last_time;
    event.self = min_u64(thread->unknown_self, event.duration);
    thread->unknown_self = 0;
    emit(calls, thread, event.time, &event);
}

static void end_off_cpu(struct calls *calls, struct thread_state *thread, uint64_t now)
{
    uint64_t start = max_u64(thread->off_cpu_since, calls->from);
    if (thread->off_cpu_since && now > start)
        emit(calls, thread, start,
             &(struct event){.kind = EVENT_OFF_CPU,
                             .flags = thread->is_preempted ? EVENT_PREEMPTED : 0,
                             .depth = thread->depth,
                             .time = start,
                             .duration = now - start});
    thread->off_cpu_since = 0;
}

static void take_switch(struct calls *calls, struct thread_state *thread, const struct event *event)
{
    struct switch_record record = {0};
    record_copy(event->record, &record, sizeof record);
    /* Two stops in a row mean that a record is missing, and nothing is known of the time between. */
    if (record.state == SCHED_UNKNOWN)
        end_off_cpu(calls, thread, event->time);
    thread->off_cpu_since = record.state == SCHED_UNKNOWN ? 0 : event->time;
    thread->is_preempted = record.state == STATE_PREEMPTED;
}

static void end_thread(struct calls *calls, struct thread_state *thread)
{
    end_off_cpu(calls, thread, thread->last_time);
    while (thread->open.count)
        close_last(calls, thread, thread->last_time, EVENT_EXIT_UNSEEN | EVENT_INEXACT);
    calls->sink->take(calls->sink, &(struct event){.kind = EVENT_THREAD_END, .task = &thread->task});
    id_map_remove(&calls->places, thread->task.id);
    const struct id_map_cell *latest =
        id_map_find(&calls->places_by_tid, thread_id_from_tid(thread->task.tid));
    if (latest && latest->value == thread->task.index)
        id_map_remove(&calls->places_by_tid, latest->id);
    calls->threads.items[thread->task.index] = NULL;
    ARRAY_PUSH(calls->free_indexes, thread->task.index);
    free(thread->open.items);
    free(thread->slow_callee_time.items);
    free(thread);
}

static struct thread_state *thread_in(const struct calls *calls, const struct id_map *places, uint32_t id)
{
    const struct id_map_cell *place = id_map_find(places, id);
    return place ? calls->threads.items[place->value] : NULL;
}

static struct thread_state *find_thread(const struct calls *calls, const struct sync_payload *sync)
{
    struct thread_state *thread = sync->flags & SYNC_BY_TID
                                      ? thread_in(calls, &calls->places_by_tid, thread_id_from_tid(sync->tid))
                                      : NULL;
    return thread ? thread : thread_in(calls, &calls->places, sync->thread);
}

static struct thread_state *add_thread(struct calls *calls, uint32_t id)
{
    if (!calls->free_indexes.count) {
        ARRAY_PUSH(calls->free_indexes, (uint32_t)calls->threads.count);
        ARRAY_PUSH(calls->threads, NULL);
    }
    struct thread_state *thread = allocate_zeroed(1, sizeof *thread);
    thread->task = (struct task){.id = id, .index = calls->free_indexes.items[--calls->free_indexes.count]};
    id_map_add(&calls->places, id, thread->task.index);
    return calls->threads.items[thread->task.index] = thread;
}

static void adopt_identity(struct thread_state *thread, const struct sync_payload *sync)
{
    thread->task.pid = sync->pid;
    thread->task.image = sync->image;
    if (!thread->task.name[0] || memcmp(thread->raw_name, sync->name, sizeof sync->name) != 0) {
        memcpy(thread->raw_name, sync->name, sizeof sync->name);
        AUTO_FREE char *name = text_escape(sync->name[0] ? sync->name : "<...>");
        snprintf(thread->task.name, sizeof thread->task.name, "%s", name);
    }
}

/* One that was known from outside alone becomes the thread with that id. */
static struct thread_state *meet_thread(struct calls *calls, const struct sync_payload *sync)
{
    uint32_t by_tid = thread_id_from_tid(sync->tid);
    struct thread_state *thread = thread_in(calls, &calls->places_by_tid, by_tid);
    if (thread && thread->is_provisional) {
        id_map_remove(&calls->places, thread->task.id);
        id_map_add(&calls->places, thread->task.id = sync->thread, thread->task.index);
    } else if (thread && (sync->flags & SYNC_IS_MARKER)) {
        thread = add_thread(calls, sync->thread);
    } else {
        id_map_remove(&calls->places_by_tid, by_tid);
        thread = add_thread(calls, sync->thread);
        id_map_add(&calls->places_by_tid, by_tid, thread->task.index);
    }
    thread->task.tid = sync->tid;
    thread->is_provisional = sync->flags & SYNC_BY_TID;
    return thread;
}

static void follow_handlers(struct calls *calls, struct thread_state *thread, const struct sync_payload *sync)
{
    uint8_t handlers = (uint8_t)(sync->flags >> SYNC_HANDLERS_SHIFT);
    thread->context = CONTEXT_HARDIRQ;
    while (thread->handlers != handlers) {
        bool begins = thread->handlers < handlers;
        thread->handlers += begins ? 1 : -1;
        if (sync->time >= calls->from)
            emit(calls, thread, sync->time,
                 &(struct event){.kind = begins ? EVENT_HANDLER_BEGIN : EVENT_HANDLER_END,
                                 .depth = thread->depth,
                                 .time = sync->time});
    }
}

/* Whose records come next, and where. One of the thread's own shows that it runs, and has left the kernel. */
static void resume(struct calls *calls, struct thread_state *thread, const struct stream *stream)
{
    const struct sync_payload *sync = &stream->sync;
    thread->cpu = sync->cpu < BANK_MAX_CPUS ? sync->cpu : CPU_UNKNOWN;
    thread->context = sync->flags & SYNC_BY_TID ? (uint16_t)sync->depth
                      : thread->handlers        ? CONTEXT_HARDIRQ
                                                : 0;
    if (sync->flags & SYNC_BY_TID)
        return;
    end_off_cpu(calls, thread, stream->head.time);
    while (thread->open.count && thread->open.items[thread->open.count - 1].is_kernels)
        close_last(calls, thread, thread->last_time, EVENT_INEXACT);
}

static void bridge_gap(struct calls *calls, struct thread_state *thread, const struct sync_payload *sync)
{
    for (size_t i = thread->open.count; i > 0 && !thread->open.items[i - 1].seen_until; i--)
        thread->open.items[i - 1].seen_until = max_u64(thread->last_time, 1);
    close_unseen(calls, thread, sync->depth);
    thread->last_time = sync->time;
    thread->unknown_self = 0;
    thread->runs = sync->run;
    thread->result_of = 0;
}

/* Takes the sync record and the losses that come before the stream's head. */
static struct thread_state *start_run(struct calls *calls, struct stream *stream)
{
    const struct sync_payload *sync = &stream->sync;
    bool is_own = !(sync->flags & SYNC_BY_TID);
    struct thread_state *thread = find_thread(calls, sync);
    bool is_new = !thread;
    if (is_new)
        thread = meet_thread(calls, sync);
    if (is_own || thread->is_provisional) {
        adopt_identity(thread, sync);
        thread->flags = calls->untimed || (sync->flags & SYNC_NO_CLOCK) ? EVENT_INEXACT : 0;
    }
    resume(calls, thread, stream);

    uint32_t dropped = stream->head.starts_run ? sync->dropped : 0;
    calls->dropped += dropped;
    calls_emit_lost(calls, thread->cpu, stream->head.time, stream->lost + dropped);
    stream->lost = 0;
    stream->head.starts_run = false;
    if (!is_own) {
        thread->last_time = is_new ? sync->time : thread->last_time;
        return thread;
    }
    if (is_new || (int32_t)(sync->run - thread->runs) > 0)
        bridge_gap(calls, thread, sync);
    thread->runs++;
    follow_handlers(calls, thread, sync);
    thread->context = thread->handlers ? CONTEXT_HARDIRQ : 0;
    return thread;
}

/* Whether the head, just after the entry of `function`, is its exit, with only a new sub-buffer between. */
static bool is_split_leaf(const struct thread_state *thread, const struct stream *stream, uint32_t function,
                          uint64_t entered)
{
    const struct raw_record *head = &stream->head;
    const struct sync_payload *sync = &stream->sync;
    if (head->starts_run &&
        (sync->thread != thread->task.id || sync->run != thread->runs || sync->cpu != thread->cpu ||
         stream->lost || sync->flags >> SYNC_HANDLERS_SHIFT != thread->handlers))
        return false;
    return head->type == WIDE_DEEP_EXIT || (head->type == WIDE_EXIT && head->function == function &&
                                            head->time - span_duration(head->value) == entered);
}

static void take_result(struct thread_state *thread, const struct raw_record *record)
{
    thread->result_of = record->function;
    thread->result = record->value;
}

ALWAYS_INLINE void take_entry(struct calls *calls, struct thread_state *thread, struct stream *stream)
{
    struct event event = {
        .depth = thread->depth, .function = stream->head.function, .time = stream->head.time};
    bool is_kernels = stream->sync.flags & SYNC_BY_TID;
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
            start_run(calls, stream);
        event.kind = EVENT_CALL;
        event.self = event.duration = excess_over(stream->head.time, event.time);
        thread->last_time = max_u64(thread->last_time, stream->head.time);
        stream_advance(stream);
    } else if (LIKELY(thread->open.count < CALLS_MAX_OPEN)) {
        event.kind = EVENT_ENTRY;
        ARRAY_PUSH(thread->open, (struct open_call){.entered = event.time,
                                                    .function = event.function,
                                                    .depth = thread->depth++,
                                                    .is_kernels = is_kernels});
    } else {
        event.kind = EVENT_CALL;
        event.flags = EVENT_INEXACT;
        thread->depth++;
    }
    emit(calls, thread, event.time, &event);
}

/* An exit that closes whatever call is innermost, and gives no duration. */
static void take_bare_exit(struct calls *calls, struct thread_state *thread, const struct raw_record *record)
{
    const struct open_call *call = innermost(thread);
    if (call && !call->seen_until) {
        close_last(calls, thread, record->time, 0);
    } else if (!call && thread->open.count == CALLS_MAX_OPEN) {
        thread->depth--;
    } else {
        bool is_named = record->type == WIDE_DEEP_EXIT;
        close_unknown(
            calls, thread,
            (struct event){.flags = EVENT_INEXACT | (call ? EVENT_NOT_A_CALL : 0),
                           .depth = (uint32_t)(is_named ? record->value : excess_over(thread->depth, 1)),
                           .function = is_named ? record->function : 0});
    }
}

static uint8_t span_flags(uint64_t span)
{
    return span & SPAN_INHERITED ? EVENT_NOT_A_CALL : 0;
}

/* Not 0 for a call that was found to be over, and so ended at some time since the thread's last record. */
static uint8_t late_end_flags(const struct raw_record *record)
{
    if (record->type == WIDE_INFERRED)
        return EVENT_INEXACT | EVENT_END_INFERRED;
    return record->type == WIDE_ABANDONED ? EVENT_INEXACT : 0;
}

/* An exit that says when its call began. */
static void take_span(struct calls *calls, struct thread_state *thread, const struct raw_record *record)
{
    uint8_t flags = late_end_flags(record);
    uint64_t end = flags ? thread->last_time : record->time;
    uint64_t entered = excess_over(record->time, span_duration(record->value));
    uint32_t depth = span_depth(record->value);
    for (size_t i = thread->open.count; i > 0 && thread->open.items[i - 1].entered >= entered; i--) {
        const struct open_call *call = &thread->open.items[i - 1];
        if (call->entered == entered && call->function == record->function) {
            /* Calls beyond the thread's stored stack are abandoned without records of their own. */
            while (thread->open.count > i && !thread->open.items[thread->open.count - 1].seen_until)
                close_last(calls, thread, thread->last_time, EVENT_INEXACT);
            close_unseen(calls, thread, call->depth + 1);
            close_last(calls, thread, end, flags);
            return;
        }
    }
    /* A handler that jumps out of a hook leaves a frame that was never opened here, is closed, or lacks its
     * time. */
    if (depth >= thread->depth || depth >= SLOT_FRAMES)
        return;
    const struct open_call *call = innermost(thread);
    if (call && !call->seen_until && call->depth == depth && call->function == record->function) {
        close_last(calls, thread, end, flags);
        return;
    }
    close_unknown(calls, thread,
                  (struct event){.flags = flags | span_flags(record->value),
                                 .depth = depth,
                                 .function = record->function,
                                 .duration = excess_over(end, entered)});
}

static void take_slow_call(struct calls *calls, struct thread_state *thread, const struct raw_record *record)
{
    uint32_t depth = span_depth(record->value);
    uint64_t duration = span_duration(record->value);
    uint64_t *callee_time = ARRAY_AT(thread->slow_callee_time, depth + 1);
    thread->unknown_self = excess_over(duration, *callee_time);
    callee_time[0] = 0;
    callee_time[-1] += duration;
    close_unknown(calls, thread,
                  (struct event){.flags = span_flags(record->value),
                                 .depth = depth,
                                 .function = record->function,
                                 .duration = duration});
}

/* Returns false if the thread has ended. */
static bool take_other(struct calls *calls, struct thread_state *thread, const struct raw_record *record)
{
    struct event event = {.depth = thread->depth, .function = record->function, .time = record->time};
    if (!late_end_flags(record))
        pass_time(calls, thread, record->time);
    switch (record->type) {
    case WIDE_CALLER:
        event.kind = EVENT_FUNCTION;
        event.caller = record->value;
        break;
    case RAW_EVENT:
        event.kind = EVENT_RECORD;
        event.record =
            (struct event_record){record->fields - FTRAIL_COMMON_BYTES, record->value + FTRAIL_COMMON_BYTES};
        if (event.function == calls->switch_id)
            take_switch(calls, thread, &event);
        break;
    case WIDE_ENTRY_ONLY:
        event.kind = EVENT_CALL;
        event.flags = EVENT_INEXACT;
        break;
    case WIDE_STRAY_EXIT:
        event.kind = EVENT_EXIT;
        event.flags = EVENT_INEXACT | EVENT_ENTRY_UNSEEN | EVENT_NOT_A_CALL;
        break;
    case WIDE_EXIT:
    case WIDE_ABANDONED:
    case WIDE_INFERRED:
        take_span(calls, thread, record);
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
    case WIDE_THREAD_END:
        end_thread(calls, thread);
        return false;
    default:
        return true;
    }
    emit(calls, thread, event.time, &event);
    return true;
}

void calls_consume(struct calls *calls, struct stream *stream, uint64_t until)
{
    const struct raw_record *head = &stream->head;
    struct thread_state *thread = head->starts_run ? NULL : find_thread(calls, &stream->sync);
    if (thread)
        resume(calls, thread, stream);
    do {
        if (UNLIKELY(head->starts_run || !thread))
            thread = start_run(calls, stream);
        if (head->type == RAW_ENTRY) {
            pass_time(calls, thread, head->time);
            take_entry(calls, thread, stream);
            continue;
        }
        if (LIKELY(head->type == RAW_EXIT)) {
            pass_time(calls, thread, head->time);
            if (LIKELY(innermost(thread)))
                close_last(calls, thread, head->time, 0);
            else
                take_bare_exit(calls, thread, head);
        } else if (head->type == WIDE_THREAD_END && (stream->sync.flags & SYNC_BY_TID)) {
            /* The feed notices an end late, and the time since is not the thread's. */
            end_thread(calls, thread);
            thread = NULL;
        } else if (!take_other(calls, thread, head)) {
            thread = NULL;
        }
        stream_advance(stream);
    } while (head->time <= until && head->type != RAW_NONE && !calls->sink->done);
}

void calls_finish(struct calls *calls, uint64_t time)
{
    for (size_t i = 0; i < calls->threads.count; i++) {
        if (calls->threads.items[i]) {
            pass_time(calls, calls->threads.items[i], time);
            end_thread(calls, calls->threads.items[i]);
        }
    }
}

void calls_deinit(struct calls *calls)
{
    id_map_deinit(&calls->places);
    id_map_deinit(&calls->places_by_tid);
    free(calls->threads.items);
    free(calls->free_indexes.items);
}
