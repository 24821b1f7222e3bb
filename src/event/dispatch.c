#include "event/dispatch.h"

#include "event/hist/update.h"

/*
 * Decrements the trigger's remaining count. Returns false if the count is used up, or if a newer trigger has
 * taken the slot. The shared word has the trigger's id in its high half, and the count in its low half.
 */
static bool take_count(const struct firing *firing, unsigned slot)
{
    uint64_t *shared = &firing->instance.head->trigger_states[slot];
    for (;;) {
        uint64_t state = LOAD(*shared);
        if (state >> 32 != firing->instance.settings->triggers[slot].id || !(uint32_t)state)
            return false;
        if ((uint32_t)state == TRIGGER_UNLIMITED || COMPARE_EXCHANGE(*shared, state, state - 1))
            return true;
    }
}

/* As in the kernel, a switch that would change nothing does not use up its count. */
static void switch_tracing(const struct firing *firing, unsigned slot, bool on, uint64_t time)
{
    const struct trigger_context *instance = &firing->instance;
    if ((LOAD(instance->head->on) != 0) != on && take_count(firing, slot))
        instance_switch(instance->head, instance->buffers, on, time);
}

static void switch_event(const struct firing *firing, unsigned slot, bool on)
{
    const struct trigger_context *instance = &firing->instance;
    uint64_t peers = instance->settings->triggers[slot].peers;
    if (instance_has_switched_on(instance->head, peers) != on && take_count(firing, slot))
        instance_switch_events(instance->head, peers, on);
}

static void run_traceon(struct firing *firing, unsigned slot)
{
    /* One tick early, so that instance_was_on() holds at the time of the cause. */
    switch_tracing(firing, slot, true, firing->time - 1);
}

static void run_traceoff(struct firing *firing, unsigned slot)
{
    switch_tracing(firing, slot, false, firing->time);
}

static void run_enable_event(struct firing *firing, unsigned slot)
{
    switch_event(firing, slot, true);
}

static void run_disable_event(struct firing *firing, unsigned slot)
{
    switch_event(firing, slot, false);
}

static void switch_hists(const struct firing *firing, unsigned slot, bool on)
{
    const struct trigger_context *instance = &firing->instance;
    uint64_t peers = instance->settings->triggers[slot].peers;
    /* Testing first keeps a busy event from writing to a cache line that every hit reads. */
    if (take_count(firing, slot) && (LOAD(instance->head->switched_on) & peers) != (on ? peers : 0))
        instance_switch_events(instance->head, peers, on);
}

static void run_enable_hist(struct firing *firing, unsigned slot)
{
    switch_hists(firing, slot, true);
}

static void run_disable_hist(struct firing *firing, unsigned slot)
{
    switch_hists(firing, slot, false);
}

static void run_stacktrace(struct firing *firing, unsigned slot)
{
    firing->wants_stack |= take_count(firing, slot);
}

static void run_snapshot(struct firing *firing, unsigned slot)
{
    if (snapshot_is_possible(&firing->instance))
        firing->wants_snapshot[SNAPSHOT_NUMBERED] |= take_count(firing, slot);
}

static void run_slower(struct firing *firing, unsigned slot)
{
    if (firing->cause.duration_ns >= firing->instance.settings->triggers[slot].ns)
        run_snapshot(firing, slot);
}

static void run_worst(struct firing *firing, unsigned slot)
{
    if (snapshot_is_possible(&firing->instance) && take_count(firing, slot))
        firing->wants_snapshot[SNAPSHOT_WORST] |=
            max_latency_raise(firing->instance.head, firing->cause.duration_ns);
}

/* Each action finds the record that fired it, and that record's format, in `firing->cause`. */
static const struct {
    enum trigger_phase phase;
    void (*run)(struct firing *firing, unsigned slot);
} actions[TRIGGER_ACTION_COUNT] = {
    [TRIGGER_TRACEON] = {PHASE_BEFORE_RECORD, run_traceon},
    [TRIGGER_ENABLE_EVENT] = {PHASE_BEFORE_RECORD, run_enable_event},
    [TRIGGER_ENABLE_HIST] = {PHASE_BEFORE_RECORD, run_enable_hist},
    [TRIGGER_STACKTRACE] = {PHASE_STACK_TRACE, run_stacktrace},
    [TRIGGER_TRACEOFF] = {PHASE_AFTER_RECORD, run_traceoff},
    [TRIGGER_DISABLE_EVENT] = {PHASE_AFTER_RECORD, run_disable_event},
    [TRIGGER_DISABLE_HIST] = {PHASE_AFTER_RECORD, run_disable_hist},
    [TRIGGER_SNAPSHOT] = {PHASE_AFTER_RECORD, run_snapshot},
    [TRIGGER_SLOWER] = {PHASE_AFTER_RECORD, run_slower},
    [TRIGGER_WORST] = {PHASE_AFTER_RECORD, run_worst},
};

static void run_phase(struct firing *firing, uint64_t triggers, enum trigger_phase phase)
{
    FOR_EACH_SLOT (slot, triggers) {
        /* A private copy of the settings has been checked, but this thread may see it half replaced. */
        uint32_t action = LOAD(firing->instance.settings->triggers[slot].action);
        if (action < TRIGGER_ACTION_COUNT && actions[action].run && actions[action].phase == phase)
            actions[action].run(firing, slot);
    }
}

static void take_snapshots(const struct firing *firing)
{
    const struct trigger_cause *cause = &firing->cause;
    const bool *wants = firing->wants_snapshot;
    struct snapshot_note note = {.function = cause->function,
                                 .time = firing->time,
                                 .duration_ns =
                                     firing->new_maximum ? firing->new_maximum : cause->duration_ns,
                                 .is_maximum = firing->new_maximum != 0,
                                 .tid = cause->common.tid,
                                 .event = (uint16_t)cause->common.event,
                                 .cpu = cause->is_in_pool ? CPU_UNKNOWN : (uint16_t)cause->common.cpu};
    __builtin_memcpy(note.name, cause->common.comm, sizeof note.name);
    /* A live trail has only two trace buffers, so a second swap would undo the first. */
    if (wants[SNAPSHOT_WORST] && (firing->instance.settings->max_snapshots || !wants[SNAPSHOT_NUMBERED]))
        snapshot_take(&firing->instance, SNAPSHOT_WORST, &note);
    if (wants[SNAPSHOT_NUMBERED])
        snapshot_take(&firing->instance, SNAPSHOT_NUMBERED, &note);
}

void triggers_fire_before(struct firing *firing, uint64_t triggers)
{
    if (!triggers)
        return;
    firing->time = firing->ops->time(firing, PHASE_BEFORE_RECORD);
    run_phase(firing, triggers, PHASE_BEFORE_RECORD);
}

static void fire_for_stack(struct firing *firing, uint64_t triggers)
{
    const struct firing_ops *ops = firing->ops;
    if ((triggers || firing->wants_stack || firing->wants_user_stack) && ops->may_record_stack &&
        ops->may_record_stack(firing)) {
        run_phase(firing, triggers, PHASE_STACK_TRACE);
        if (firing->wants_stack || firing->wants_user_stack)
            ops->record_stack(firing);
    }
}

static void fire_last(struct firing *firing, uint64_t triggers)
{
    if (!triggers && !firing->wants_snapshot[SNAPSHOT_NUMBERED] && !firing->wants_snapshot[SNAPSHOT_WORST])
        return;
    firing->time = firing->ops->time(firing, PHASE_AFTER_RECORD);
    run_phase(firing, triggers, PHASE_AFTER_RECORD);
    take_snapshots(firing);
}

void triggers_fire_after(struct firing *firing, uint64_t triggers)
{
    fire_for_stack(firing, triggers);
    fire_last(firing, triggers);
}

static bool passes(const struct trigger_cause *cause, const struct filter *filter)
{
    return !filter || filter_accepts(filter, cause->record, &cause->common);
}

void event_dispatch(struct firing *firing, const struct event_plan *plan, const struct filter *filter)
{
    uint64_t triggers = 0;
    uint64_t hists = 0;
    bool reads_time = false;
    /* These loads pair with the stores in the runtime's update_extras(), which may run at the same time. */
    FOR_EACH_SLOT (slot, LOAD_ACQUIRE(plan->triggers)) {
        if (!passes(&firing->cause, LOAD_ACQUIRE(plan->conditions[slot])))
            continue;
        const struct hist_program *program = LOAD_ACQUIRE(plan->hists[slot]);
        *(program ? &hists : &triggers) |= slot_bit(slot);
        reads_time |= program && program->reads_time;
    }
    triggers_fire_before(firing, triggers);
    if (reads_time)
        firing->event_time = firing->ops->time(firing, PHASE_BEFORE_RECORD);
    if (event_plan_is_on(plan, firing->instance.head) && passes(&firing->cause, filter) &&
        firing->ops->record(firing)) {
        firing->wants_stack = LOAD(plan->wants_stack);
        firing->wants_user_stack = LOAD(plan->wants_user_stack);
    }
    fire_for_stack(firing, triggers);
    FOR_EACH_OLDEST_FIRST(slot, firing->instance.settings, firing->cause.is_muted ? 0 : hists)
    {
        const struct hist_program *program = LOAD_ACQUIRE(plan->hists[slot]);
        if (program)
            hist_update(program, firing);
    }
    fire_last(firing, triggers);
}
