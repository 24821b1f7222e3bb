#include "shm/buffer_swap.h"

static bool is_ready_to_swap(const struct trigger_context *context, union buffer_choice choice)
{
    return context->buffers->count > 1 && choice.set == context->buffers->id &&
           buffer_set_find(context->buffers, choice.serial);
}

bool snapshot_is_possible(const struct trigger_context *context)
{
    return is_ready_to_swap(context, instance_choice(context->head));
}

/* A thread that has been idle since this trace buffer was last in use must not go on with its old run. */
static void break_runs(const struct trace_buffer *buffer)
{
    for (uint32_t stream = 0; stream < buffer_streams(&buffer->place.shape); stream++)
        if (LOAD(buffer_cursor(buffer, stream)->commit))
            __atomic_fetch_or(&buffer_cursor(buffer, stream)->commit, COMMIT_BREAK, __ATOMIC_RELAXED);
}

bool snapshot_swap_buffers(const struct trigger_context *context, uint64_t now, bool may_overwrite)
{
    const struct buffer_set *buffers = context->buffers;
    struct snapshot_log *log = &context->header->snapshots;
    union buffer_choice old = instance_choice(context->head);
    if (!is_ready_to_swap(context, old) ||
        (!may_overwrite && (uint16_t)(old.swap + 1 - LOAD_ACQUIRE(log->swaps_saved)) >= buffers->count))
        return false;
    const struct trace_buffer *next =
        &buffers->items[(buffer_set_find(buffers, old.serial) + 1 - buffers->items) % buffers->count];
    union buffer_choice new = {
        .serial = next->place.serial, .set = old.set, .swap = (uint16_t)(old.swap + 1)};
    break_runs(next);
    /* If two threads race to change the word, the winner's swap serves the loser's snapshot too. */
    if (COMPARE_EXCHANGE(context->head->buffer.word, old.word, new.word)) {
        STORE(context->head->swapped_at, now);
        if (context->settings->max_snapshots)
            STORE(log->swap_times[new.swap % SNAPSHOT_NOTES], now);
        instance_update_cursors(context->head, buffers);
    }
    return true;
}

bool snapshot_take(const struct trigger_context *context, enum snapshot_kind kind,
                   const struct snapshot_note *cause)
{
    uint32_t most = context->settings->max_snapshots;
    if (tracer_has(context->settings->tracer, TRAIT_KEEPS_MAX_LATENCY))
        return false;
    if (!most || context->buffers->count < 2)
        return snapshot_swap_buffers(context, cause->time, true);
    struct snapshot_log *log = &context->header->snapshots;
    if (LOAD(log->counts[kind]) >= INT32_MAX)
        return true;
    uint32_t number = FETCH_ADD(log->counts[kind], 1) + 1;
    if (kind == SNAPSHOT_NUMBERED && number > most)
        return true;
    struct snapshot_note *note = &log->notes[kind][number % SNAPSHOT_NOTES];
    /* The recorder loads `number` before and after it copies a note, and these two stores pair with that. */
    STORE(note->number, 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *note = *cause;
    note->swap = instance_choice(context->head).swap;
    STORE_RELEASE(note->number, number);
    __atomic_store_n(&log->wanted_swaps[kind], note->swap + 1U, __ATOMIC_SEQ_CST);
    return true;
}

static bool is_wanted(const struct trigger_context *context, enum snapshot_kind kind)
{
    return LOAD(context->header->snapshots.wanted_swaps[kind]) == instance_choice(context->head).swap + 1U;
}

bool snapshot_is_pending(const struct trigger_context *context)
{
    return is_wanted(context, SNAPSHOT_NUMBERED) || is_wanted(context, SNAPSHOT_WORST);
}

void snapshot_make_room(const struct trigger_context *context, uint64_t now)
{
    if (snapshot_is_pending(context))
        snapshot_swap_buffers(context, now, is_wanted(context, SNAPSHOT_WORST));
}
