#include "shm/firing.h"

bool trigger_take(const struct trigger_context *context, unsigned slot)
{
    uint64_t *shared = &context->head->trigger_states[slot];
    for (;;) {
        uint64_t state = LOAD(*shared);
        if (state >> 32 != context->settings->triggers[slot].id || !(uint32_t)state)
            return false;
        if ((uint32_t)state == TRIGGER_UNLIMITED || COMPARE_EXCHANGE(*shared, state, state - 1))
            return true;
    }
}

uint32_t trigger_left(const struct instance_head *head, unsigned slot)
{
    return (uint32_t)LOAD(head->trigger_states[slot]);
}

/* As in the kernel, a switch that would change nothing does not use up its count. */
static void switch_tracing(const struct trigger_context *context, unsigned slot, bool on, uint64_t now)
{
    if ((LOAD(context->head->on) != 0) != on && trigger_take(context, slot))
        instance_switch(context->head, context->buffers, on, now);
}

static void switch_event(const struct trigger_context *context, unsigned slot, bool on)
{
    uint64_t peers = context->settings->triggers[slot].peers;
    if (instance_has_switched_on(context->head, peers) != on && trigger_take(context, slot))
        instance_switch_events(context->head, peers, on);
}

void triggers_fire_early(const struct trigger_context *context, uint64_t slots, uint64_t now)
{
    FOR_EACH_SLOT (slot, slots) {
        uint32_t action = context->settings->triggers[slot].action;
        if (action == TRIGGER_TRACEON)
            switch_tracing(context, slot, true, now - 1);
        else if (action == TRIGGER_ENABLE_EVENT)
            switch_event(context, slot, true);
    }
}

bool instance_note_latency(struct instance_head *head, uint64_t ns)
{
    for (uint64_t most; ns > (most = LOAD(head->max_latency_ns));)
        if (COMPARE_EXCHANGE(head->max_latency_ns, most, ns))
            return true;
    return false;
}

static bool is_ready_to_swap(const struct trigger_context *context, union buffer_choice choice)
{
    return context->buffers->count > 1 && choice.set == context->buffers->id &&
           buffer_set_find(context->buffers, choice.serial);
}

void triggers_fire_late(const struct trigger_context *context, uint64_t slots,
                        const struct snapshot_note *cause)
{
    bool wants[SNAPSHOT_KINDS] = {false};
    bool is_ready = is_ready_to_swap(context, instance_choice(context->head));
    FOR_EACH_SLOT (slot, slots) {
        const struct trigger *trigger = &context->settings->triggers[slot];
        if (trigger->action == TRIGGER_TRACEOFF)
            switch_tracing(context, slot, false, cause->time);
        else if (trigger->action == TRIGGER_DISABLE_EVENT)
            switch_event(context, slot, false);
        else if (is_ready && trigger->action == TRIGGER_WORST)
            wants[SNAPSHOT_WORST] |=
                trigger_take(context, slot) && instance_note_latency(context->head, cause->duration_ns);
        else if (is_ready && action_takes_snapshot(trigger->action) && cause->duration_ns >= trigger->ns)
            wants[SNAPSHOT_NUMBERED] |= trigger_take(context, slot);
    }
    /* In a live trail, a second move would take back the first. */
    if (wants[SNAPSHOT_WORST] && (context->settings->max_snapshots || !wants[SNAPSHOT_NUMBERED]))
        snapshot_take(context, SNAPSHOT_WORST, cause);
    if (wants[SNAPSHOT_NUMBERED])
        snapshot_take(context, SNAPSHOT_NUMBERED, cause);
}

/* A thread that has been idle since this trace buffer's last turn must not go on with its old run. */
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
    /* Whoever wins a race has taken the loser's snapshot too. */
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
    if (tracer_keeps_max_latency(context->settings->tracer))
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
