/*
 * While a thread's runs follow each other without a gap, its depth is counted here, and the depth in a sync
 * record is ignored, because a signal handler may have written that record halfway through a hook. After a
 * gap, the sync record gives the depth, and a call that was entered before the gap is recognised by the entry
 * time that its exit carries.
 */
#include "read/runs.h"

#include "read/call_stack.h"
#include "read/checkpoints.h"
#include "read/coroutines.h"
#include "read/threads.h"

void calls_emit_lost(struct calls *calls, uint16_t cpu, uint64_t time, uint64_t count)
{
    if (count && time >= calls->from)
        calls->sink->take(calls->sink,
                          &(struct event){.kind = EVENT_LOST, .cpu = cpu, .time = time, .lost = count});
}

static void end_open_calls(struct calls *calls, struct thread_state *thread, bool is_over)
{
    /* A call that was open before a gap may have returned within it, so it does not end with the thread. */
    while (is_over && thread->stack.open.count && !last_open_call(thread)->seen_until)
        close_last(calls, thread, thread->stack.last_time,
                   (struct call_end){.flags = END_UNSEEN.flags | EVENT_ENDS_WITH_THREAD});
    close_unseen(calls, thread, 0);
}

void runs_end_thread(struct calls *calls, struct thread_state *thread, bool is_over)
{
    if (thread->awaits_entries)
        checkpoints_go_on(calls, thread);
    end_off_cpu(calls, thread, thread->stack.last_time);
    end_open_calls(calls, thread, is_over);
    coroutines_leave(calls, thread);
    end_open_calls(calls, thread, is_over);
    threads_remove(calls, thread);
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
                                 .depth = thread->stack.depth,
                                 .time = sync->time});
    }
}

static uint16_t own_context(const struct thread_state *thread, const struct stream *stream)
{
    return thread->handlers && !stream->context ? CONTEXT_HARDIRQ : stream->context;
}

/* The calls in a collector's run are the kernel's. */
static void choose_costs(const struct calls *calls, struct thread_state *thread, const struct stream *stream)
{
    bool is_charged = calls->finds_overhead && (stream->costs->inside || stream->costs->outside);
    thread->costs = is_charged && !(stream->sync.flags & SYNC_BY_TID) ? stream->costs : NULL;
    thread->most_debt = overhead_most_debt(stream->costs);
}

static void enter_slice(struct calls *calls, struct thread_state *thread)
{
    struct call_stack *stack = &thread->stack;
    struct open_call *call = innermost(thread);
    thread->slice = calls->slice;
    overhead_start_afresh(&stack->ledger, call ? &call->account : &stack->unknown_account,
                          call ? call->self : stack->unknown_self);
    if (thread->awaits_entries)
        checkpoints_go_on(calls, thread);
}

/*
 * If the thread wrote the records itself, it must be running in user space, so its time off the CPU and its
 * calls in the kernel end here.
 */
void runs_resume(struct calls *calls, struct thread_state *thread, const struct stream *stream)
{
    const struct sync_payload *sync = &stream->sync;
    if (UNLIKELY(thread->slice != calls->slice))
        enter_slice(calls, thread);
    thread->cpu = sync->cpu < BUFFER_MAX_CPUS ? sync->cpu : CPU_UNKNOWN;
    thread->context = sync->flags & SYNC_BY_TID ? (uint16_t)sync->depth : own_context(thread, stream);
    choose_costs(calls, thread, stream);
    if (sync->flags & SYNC_BY_TID)
        return;
    end_off_cpu(calls, thread, stream->head.time);
    while (thread->stack.open.count && last_open_call(thread)->is_kernels)
        close_last(calls, thread, thread->stack.last_time, (struct call_end){.flags = EVENT_INEXACT});
}

/* Of a wait that a signal handler interrupted, only the part after the handler's last record is left. */
static void take_wait(struct calls *calls, struct thread_state *thread, const struct stream *stream)
{
    uint64_t end = stream->sync.time;
    uint64_t start = max_u64(max_u64(excess_over(end, stream->waited), thread->stack.last_time), calls->from);
    if (end <= start || calls->lacks_durations)
        return;
    struct open_call *call = innermost(thread);
    /* A call whose end is noticed late was over before the wait. */
    if (calls->finds_overhead && !is_late_end(&stream->head))
        overhead_add_wait(&thread->stack.ledger, call ? &call->account : &thread->stack.unknown_account,
                          end - start);
    emit(calls, thread, start,
         &(struct event){
             .kind = EVENT_WAIT, .depth = thread->stack.depth, .time = start, .duration = end - start});
}

/* The end of the run may be among the lost records, though no run is missing. So the next comes after a gap.
 */
void runs_note_interruption(struct calls *calls, struct stream *stream)
{
    struct thread_state *thread =
        stream->interrupted ? threads_find(calls, &(struct sync_payload){.thread = stream->interrupted})
                            : NULL;
    if (thread)
        thread->runs--;
    stream->interrupted = 0;
}

struct thread_state *runs_start(struct calls *calls, struct stream *stream)
{
    const struct sync_payload *sync = &stream->sync;
    bool is_own = !(sync->flags & SYNC_BY_TID);
    struct thread_state *thread = threads_find(calls, sync);
    bool is_new = !thread;
    runs_note_interruption(calls, stream);
    calls->found_at = sync->time;
    if (is_new)
        thread = threads_add(calls, sync);
    bool has_gap = is_new || (int32_t)(sync->run - thread->runs) > 0;
    if (UNLIKELY(thread->stretch.segments.count) && is_own) {
        choose_costs(calls, thread, stream);
        end_off_cpu(calls, thread, stream->head.time);
        untimed_release(calls, thread, excess_over(sync->time, stream->waited),
                        has_gap ? STRETCH_ENDS_BY_THEN : STRETCH_ENDS_THEN);
    }
    if (is_own || thread->is_provisional) {
        thread_adopt_identity(thread, sync);
        thread->flags = calls->lacks_durations || (sync->flags & SYNC_NO_CLOCK) ? EVENT_INEXACT : 0;
    }
    /* The thread has run since, in records that were passed over, so the switch back must be missing. */
    if (UNLIKELY(stream->skipped_to != NO_DEPTH))
        thread->off_cpu_since = 0;
    runs_resume(calls, thread, stream);

    uint32_t dropped = stream->head.starts_run ? sync->dropped : 0;
    calls->dropped += dropped;
    calls_emit_lost(calls, thread->cpu, stream->head.time, stream->lost + dropped);
    /* A loss before the selected time counts too: it may hide the entry of a call that lasts into it. */
    if ((stream->lost || dropped) && !trace_hides(calls->trace, thread->cpu, stream->head.time))
        calls->reasons |= REASON_LOST;
    stream->lost = 0;
    stream->head.starts_run = false;
    if (!is_own) {
        thread->stack.last_time = is_new ? sync->time : thread->stack.last_time;
        return thread;
    }
    if (UNLIKELY(stack_has_changed(thread, stream->stack)))
        coroutines_switch(calls, thread, stream, is_new ? sync->run != 0 : has_gap);
    else if (UNLIKELY(stream->skipped_to != NO_DEPTH))
        checkpoints_bridge_skip(calls, thread, stream);
    else if (has_gap)
        bridge_gap(calls, thread, sync);
    /* What a collector has said of the thread before its first run is no reason to doubt its calls. */
    thread->stack.gaps = is_new && !thread->stack.name.id ? 0 : thread->stack.gaps;
    if (has_gap) {
        thread->runs = sync->run;
        thread->result_of = 0;
        thread->slow_call_suspended = 0;
    }
    thread->runs++;
    if (UNLIKELY(stream->waited))
        take_wait(calls, thread, stream);
    follow_handlers(calls, thread, sync);
    thread->context = own_context(thread, stream);
    return thread;
}

static int compare_threads(const void *a, const void *b)
{
    uint32_t first = (*(struct thread_state *const *)a)->task.id;
    uint32_t second = (*(struct thread_state *const *)b)->task.id;
    return (first > second) - (first < second);
}

/* The threads end in order of id, since their indexes depend on how much has been read. */
void calls_finish(struct calls *calls, uint64_t time)
{
    AUTO_FREE struct thread_state **threads = allocate_zeroed(calls->threads.count, sizeof *threads);
    size_t count = 0;
    for (size_t i = 0; i < calls->threads.count; i++)
        if (calls->threads.items[i])
            threads[count++] = calls->threads.items[i];
    qsort(threads, count, sizeof *threads, compare_threads);
    calls->found_at = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        if (threads[i]->stretch.segments.count && calls->to != UINT64_MAX)
            threads[i]->flags |= EVENT_NEAR_CUT;
        untimed_release(calls, threads[i], calls->to, STRETCH_ENDS_BY_THEN);
        if (!trace_has_ended(calls->trace, threads[i]->task.image, time))
            pass_time(calls, threads[i], time);
        runs_end_thread(calls, threads[i], false);
    }
    coroutines_finish(calls);
}

void calls_deinit(struct calls *calls)
{
    id_map_deinit(&calls->places);
    id_map_deinit(&calls->places_by_tid);
    id_map_deinit(&calls->coroutine_places);
    free(calls->samples.items);
    free(calls->threads.items);
    free(calls->coroutines.items);
    free(calls->free_indexes.items);
}
