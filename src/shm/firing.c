#include "shm/firing.h"

bool trigger_take(const struct scene *scene, unsigned slot)
{
    uint64_t *shared = &scene->head->trigger_states[slot];
    for (;;) {
        uint64_t state = LOAD(*shared);
        if (state >> 32 != scene->settings->triggers[slot].id || !(uint32_t)state)
            return false;
        if ((uint32_t)state == TRIGGER_UNLIMITED || REPLACE_IF(*shared, state, state - 1))
            return true;
    }
}

uint32_t trigger_left(const struct instance_head *head, unsigned slot)
{
    return (uint32_t)LOAD(head->trigger_states[slot]);
}

/* As in the kernel, a switch that would change nothing does not use up its count. */
static void switch_tracing(const struct scene *scene, unsigned slot, bool on, uint64_t now)
{
    if ((LOAD(scene->head->on) != 0) != on && trigger_take(scene, slot))
        instance_switch(scene->head, scene->banks, on, now);
}

static void switch_event(const struct scene *scene, unsigned slot, bool on)
{
    uint64_t peers = scene->settings->triggers[slot].peers;
    if (instance_has_switched_on(scene->head, peers) != on && trigger_take(scene, slot))
        instance_switch_events(scene->head, peers, on);
}

void triggers_fire_early(const struct scene *scene, uint64_t slots, uint64_t now)
{
    FOR_EACH_SLOT (slot, slots) {
        uint32_t action = scene->settings->triggers[slot].action;
        if (action == TRIGGER_TRACEON)
            switch_tracing(scene, slot, true, now - 1);
        else if (action == TRIGGER_ENABLE_EVENT)
            switch_event(scene, slot, true);
    }
}

bool instance_note_latency(struct instance_head *head, uint64_t ns)
{
    for (uint64_t most; ns > (most = LOAD(head->max_latency_ns));)
        if (REPLACE_IF(head->max_latency_ns, most, ns))
            return true;
    return false;
}

static bool is_ready_to_turn(const struct scene *scene, union bank_choice choice)
{
    return scene->banks->count > 1 && choice.set == scene->banks->id &&
           bank_set_find(scene->banks, choice.serial);
}

void triggers_fire_late(const struct scene *scene, uint64_t slots, const struct snapshot_note *cause)
{
    bool wants[SNAPSHOT_KINDS] = {false};
    bool is_ready = is_ready_to_turn(scene, instance_choice(scene->head));
    FOR_EACH_SLOT (slot, slots) {
        const struct trigger *trigger = &scene->settings->triggers[slot];
        if (trigger->action == TRIGGER_TRACEOFF)
            switch_tracing(scene, slot, false, cause->time);
        else if (trigger->action == TRIGGER_DISABLE_EVENT)
            switch_event(scene, slot, false);
        else if (is_ready && trigger->action == TRIGGER_WORST)
            wants[SNAPSHOT_WORST] |=
                trigger_take(scene, slot) && instance_note_latency(scene->head, cause->duration_ns);
        else if (is_ready && action_takes_snapshot(trigger->action) && cause->duration_ns >= trigger->ns)
            wants[SNAPSHOT_NUMBERED] |= trigger_take(scene, slot);
    }
    /* In a live trail, a second move would take back the first. */
    if (wants[SNAPSHOT_WORST] && (scene->settings->max_snapshots || !wants[SNAPSHOT_NUMBERED]))
        snapshot_take(scene, SNAPSHOT_WORST, cause);
    if (wants[SNAPSHOT_NUMBERED])
        snapshot_take(scene, SNAPSHOT_NUMBERED, cause);
}

/* A thread that has been idle since this bank's last turn must not go on with its old run. */
static void break_runs(const struct bank *bank)
{
    for (uint32_t stream = 0; stream < bank_streams(&bank->place.shape); stream++)
        if (LOAD(bank_cursor(bank, stream)->commit))
            __atomic_fetch_or(&bank_cursor(bank, stream)->commit, COMMIT_BREAK, __ATOMIC_RELAXED);
}

bool snapshot_turn(const struct scene *scene, uint64_t now, bool may_overwrite)
{
    const struct bank_set *banks = scene->banks;
    struct snapshot_log *log = &scene->header->snapshots;
    union bank_choice old = instance_choice(scene->head);
    if (!is_ready_to_turn(scene, old) ||
        (!may_overwrite && (uint16_t)(old.turn + 1 - LOAD_ACQUIRE(log->turns_saved)) >= banks->count))
        return false;
    const struct bank *next =
        &banks->items[(bank_set_find(banks, old.serial) + 1 - banks->items) % banks->count];
    union bank_choice new = {.serial = next->place.serial, .set = old.set, .turn = (uint16_t)(old.turn + 1)};
    break_runs(next);
    /* Whoever wins a race has taken the loser's snapshot too. */
    if (REPLACE_IF(scene->head->bank.word, old.word, new.word)) {
        STORE(scene->head->turned_at, now);
        if (scene->settings->max_snapshots)
            STORE(log->turn_times[new.turn % SNAPSHOT_NOTES], now);
        instance_update_cursors(scene->head, banks);
    }
    return true;
}

bool snapshot_take(const struct scene *scene, enum snapshot_kind kind, const struct snapshot_note *cause)
{
    uint32_t most = scene->settings->max_snapshots;
    if (tracer_keeps_longest(scene->settings->tracer))
        return false;
    if (!most || scene->banks->count < 2)
        return snapshot_turn(scene, cause->time, true);
    struct snapshot_log *log = &scene->header->snapshots;
    if (LOAD(log->counts[kind]) >= INT32_MAX)
        return true;
    uint32_t number = FETCH_ADD(log->counts[kind], 1) + 1;
    if (kind == SNAPSHOT_NUMBERED && number > most)
        return true;
    struct snapshot_note *note = &log->notes[kind][number % SNAPSHOT_NOTES];
    STORE(note->number, 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *note = *cause;
    note->turn = instance_choice(scene->head).turn;
    STORE_RELEASE(note->number, number);
    __atomic_store_n(&log->wanted_turns[kind], note->turn + 1U, __ATOMIC_SEQ_CST);
    return true;
}

static bool is_wanted(const struct scene *scene, enum snapshot_kind kind)
{
    return LOAD(scene->header->snapshots.wanted_turns[kind]) == instance_choice(scene->head).turn + 1U;
}

bool snapshot_is_pending(const struct scene *scene)
{
    return is_wanted(scene, SNAPSHOT_NUMBERED) || is_wanted(scene, SNAPSHOT_WORST);
}

void snapshot_make_room(const struct scene *scene, uint64_t now)
{
    if (snapshot_is_pending(scene))
        snapshot_turn(scene, now, is_wanted(scene, SNAPSHOT_WORST));
}
