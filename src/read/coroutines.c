/*
 * A thread holds the open calls of the stack that it is running on, and those of suspended coroutines are
 * kept here. Each run names its stack and says how often that stack has been resumed. If the count skips a
 * number, the coroutine has run somewhere without leaving records, and that is treated as a gap.
 *
 * A coroutine that has no open calls is forgotten when it is left, as it is in the runtime.
 */
#include "read/coroutines.h"

#include "read/call_stack.h"
#include "read/threads.h"

static struct coroutine *find_coroutine(const struct calls *calls, uint32_t id)
{
    const struct id_map_cell *place = id_map_find(&calls->coroutine_places, id);
    return place ? calls->coroutines.items[place->value] : NULL;
}

static struct coroutine *add_coroutine(struct calls *calls, uint32_t id)
{
    struct coroutine *coroutine = allocate_zeroed(1, sizeof *coroutine);
    coroutine->task.coroutine = ++calls->coroutines_seen;
    coroutine->stack =
        (struct call_stack){.index = threads_take_index(calls), .name.id = id, .has_gap = true};
    id_map_add(&calls->coroutine_places, id, coroutine->stack.index);
    return calls->coroutines.items[coroutine->stack.index] = coroutine;
}

/* Stores the stack that the thread is running on. The thread has none until attach_stack(). */
static void detach_stack(struct calls *calls, struct thread_state *thread)
{
    struct call_stack *stack = &thread->stack;
    struct coroutine *coroutine = calls->coroutines.items[stack->index];
    if (!coroutine) {
        thread->own = *stack;
    } else if (stack->depth || stack->open.count) {
        *coroutine = (struct coroutine){NULL, thread->task, thread->cpu, *stack};
    } else {
        threads_end_stack(calls, thread);
        id_map_remove(&calls->coroutine_places, stack->name.id);
        calls->coroutines.items[stack->index] = NULL;
        free(coroutine);
    }
}

/* NULL stands for the thread's own stack. */
static void attach_stack(struct thread_state *thread, struct coroutine *coroutine)
{
    thread->stack = coroutine ? coroutine->stack : thread->own;
    thread->task.index = thread->stack.index;
    thread->task.coroutine = coroutine ? coroutine->task.coroutine : 0;
    if (coroutine)
        coroutine->thread = thread;
}

static struct coroutine *claim_coroutine(struct calls *calls, uint32_t id, uint64_t now)
{
    struct coroutine *coroutine = find_coroutine(calls, id);
    /* If another thread still seems to run the coroutine, the record of its switch away is missing. */
    if (coroutine && coroutine->thread) {
        struct thread_state *last = coroutine->thread;
        untimed_release(calls, last, now, STRETCH_ENDS_BY_THEN);
        last->stack.has_gap = true;
        detach_stack(calls, last);
        attach_stack(last, NULL);
        begin_gap(&last->stack);
        last->stack.has_gap = true;
        coroutine = find_coroutine(calls, id);
    }
    return coroutine ? coroutine : add_coroutine(calls, id);
}

/* Returns for how long the stack was suspended. */
static uint64_t end_suspension(const struct calls *calls, struct call_stack *stack, uint64_t now)
{
    uint64_t ticks = stack->depth ? excess_over(now, stack->last_time) : 0;
    stack->suspended += min_u64(ticks, excess_over(now, calls->from));
    stack->last_time = stack->resumed_at = max_u64(stack->last_time, now);
    stack->last_suspension = ticks;
    return ticks;
}

/* Whether the runtime saw the switch to this stack as it happened, and nothing has been recorded since. */
static bool has_only_resumed(const struct call_stack *stack)
{
    return stack->name.was_intercepted && stack->last_time == stack->switched_at;
}

/*
 * A switch that the runtime noticed only afterwards happened at some time since the thread's last record.
 * That time is given to a coroutine rather than to its scheduler, unless the coroutine's last call has
 * returned, in which case the coroutine has most likely ended.
 */
static uint64_t time_of_switch(const struct calls *calls, const struct call_stack *left,
                               const struct stream *stream)
{
    const struct coroutine *next = stream->stack.id ? find_coroutine(calls, stream->stack.id) : NULL;
    bool is_for_next =
        left->name.id ? !left->depth && !stream->stack.id && !has_only_resumed(left) : left->depth && next;
    return !stream->stack.was_intercepted && is_for_next ? left->last_time : stream->sync.time;
}

/* Whether the switch was noticed only afterwards, and some open call's time depends on when it happened. */
static bool is_in_doubt(const struct call_stack *left, const struct stream *stream)
{
    return !stream->stack.was_intercepted && ((left->name.id && left->depth) || stream->sync.depth);
}

void coroutines_switch(struct calls *calls, struct thread_state *thread, const struct stream *stream,
                       bool has_gap)
{
    const struct sync_payload *sync = &stream->sync;
    union stack_name name = stream->stack;
    struct call_stack *stack = &thread->stack;
    bool is_other = name.id != stack->name.id;
    uint64_t time = time_of_switch(calls, stack, stream);
    uint64_t doubted_until = is_in_doubt(stack, stream) ? sync->time : 0;
    if (is_other) {
        if (!has_gap && stack->last_time)
            pass_time(calls, thread, time);
        stack->has_gap |= has_gap;
        stack->doubted_until = max_u64(stack->doubted_until, doubted_until);
        detach_stack(calls, thread);
        attach_stack(thread, name.id ? claim_coroutine(calls, name.id, sync->time) : NULL);
    }
    bool goes_on = is_other && !has_gap && !stack->has_gap && name.resumes == stack->name.resumes + 1U &&
                   (stack->depth || !sync->depth);
    uint64_t suspended = 0;
    if (goes_on)
        suspended = end_suspension(calls, stack, time);
    /* With tracing_thresh, most switches go unrecorded, and the depth is that of the last slow call. */
    else if (stack->open.count || sync->depth)
        bridge_gap(calls, thread, sync);
    else
        stack->last_time = sync->time;
    stack->noticed_at = goes_on ? sync->time : 0;
    stack->switched_at = sync->time;
    stack->has_gap = false;
    stack->name = name;
    stack->doubted_until = max_u64(stack->doubted_until, doubted_until);
    if (is_other && sync->time >= calls->from)
        emit(calls, thread, sync->time,
             &(struct event){.kind = EVENT_SWITCH,
                             .depth = stack->depth,
                             .time = stack->last_time,
                             .duration = suspended});
}

void coroutines_leave(struct calls *calls, struct thread_state *thread)
{
    if (!thread->stack.name.id)
        return;
    uint64_t now = thread->stack.last_time;
    detach_stack(calls, thread);
    attach_stack(thread, NULL);
    if (thread->stack.has_gap)
        begin_gap(&thread->stack);
    else
        end_suspension(calls, &thread->stack, now);
}

static int compare_coroutines(const void *a, const void *b)
{
    uint32_t first = (*(struct coroutine *const *)a)->task.coroutine;
    uint32_t second = (*(struct coroutine *const *)b)->task.coroutine;
    return (first > second) - (first < second);
}

/* They end in order of number, since their indexes depend on how much has been read. */
void coroutines_finish(struct calls *calls)
{
    AUTO_FREE struct coroutine **suspended = allocate_zeroed(calls->coroutines.count, sizeof *suspended);
    size_t count = 0;
    for (size_t i = 0; i < calls->coroutines.count; i++)
        if (calls->coroutines.items[i])
            suspended[count++] = calls->coroutines.items[i];
    qsort(suspended, count, sizeof *suspended, compare_coroutines);
    for (size_t i = 0; i < count; i++) {
        struct thread_state last = {
            .task = suspended[i]->task, .stack = suspended[i]->stack, .cpu = suspended[i]->cpu};
        close_unseen(calls, &last, 0);
        detach_stack(calls, &last);
    }
}
