#include "runtime/hooks/triggers.h"

#include "runtime/events/function_ranges.h"
#include "runtime/hooks/writer.h"

void firing_init(struct firing *firing, const struct firing_ops *ops, const struct trigger_place *place)
{
    const struct thread *thread = place->thread;
    /* Set as a whole, the struct would be cleared by a string instruction, which is slow to start. */
    firing->ops = ops;
    firing->context = place;
    firing->instance = trigger_context_of(place->instance);
    struct trigger_cause *cause = &firing->cause;
    cause->format = NULL;
    cause->record = (struct event_record){0};
    cause->common =
        (struct filter_context){0, thread->tid, writer_cpu(thread), thread->name, function_ranges_hold};
    cause->function = place->stack.function;
    cause->image = LOAD(runtime.image);
    cause->duration_ns = 0;
    cause->is_muted = cause->is_in_pool = false;
    __builtin_memset(&firing->nesting, 0, sizeof *firing - offsetof(struct firing, nesting));
}

uint64_t firing_time(const struct firing *firing, enum trigger_phase phase)
{
    (void)phase;
    const struct trigger_place *place = firing->context;
    return writer_now(place->thread, place->instance);
}

bool firing_may_record_stack(const struct firing *firing)
{
    const struct trigger_place *place = firing->context;
    return writer_is_open(place->thread, place->instance);
}

void firing_record_stack(const struct firing *firing)
{
    const struct trigger_place *place = firing->context;
    if (firing->wants_stack)
        stack_record(place->thread, place->instance, place->stack, false);
    if (firing->wants_user_stack)
        stack_record(place->thread, place->instance, place->stack, true);
}

size_t firing_walk_stack(const struct firing *firing, uint64_t *addresses, size_t most)
{
    const struct trigger_place *place = firing->context;
    return stack_collect(place->thread, place->stack, addresses, most);
}

static const struct firing_ops entry_ops = {
    .time = firing_time,
    .may_record_stack = firing_may_record_stack,
    .record_stack = firing_record_stack,
};

void triggers_before_entry(const struct trigger_place *place, uint64_t triggers)
{
    struct firing firing;
    firing_init(&firing, &entry_ops, place);
    triggers_fire_before(&firing, triggers);
}

void triggers_after_entry(const struct trigger_place *place, uint64_t triggers, bool wants_stack)
{
    struct firing firing;
    firing_init(&firing, &entry_ops, place);
    firing.wants_stack = wants_stack;
    triggers_fire_after(&firing, triggers);
}

static uint64_t quick_ticks(void)
{
    const struct joined_instance *instance = &runtime.instances[LOAD(runtime.functions.instance)];
    const struct settings *settings = instance->settings;
    uint64_t ticks = LOAD(runtime.thresh_ticks) ? LOAD(runtime.thresh_ticks) : UINT64_MAX;
    FOR_EACH_SLOT (slot, settings->function_triggers & TIMING_TRIGGERS) {
        const struct trigger *trigger = &settings->triggers[slot];
        if (trigger->action == TRIGGER_USAGE)
            continue;
        uint64_t ns = trigger->action == TRIGGER_WORST ? LOAD(instance->head->max_latency_ns) : trigger->ns;
        ticks = min_u64(ticks, ns_to_ticks(settings->rate, ns));
    }
    return ticks;
}

void triggers_update_quick_ticks(void)
{
    /* Threads store here without a lock, so each checks afterwards that its value is not out of date. */
    for (uint64_t ticks; (ticks = quick_ticks()) != LOAD(runtime.quick_ticks);)
        __atomic_store_n(&runtime.quick_ticks, ticks, __ATOMIC_SEQ_CST);
}

/* The actions of a call's end take effect at the time of its exit, which triggers_end_call() has stored. */
static uint64_t exit_time(const struct firing *firing, enum trigger_phase phase)
{
    (void)phase;
    return firing->time;
}

void triggers_end_call(struct thread *thread, struct frame frame, uint64_t now)
{
    uint64_t ticks = excess_over(now, frame.entered);
    if (ticks < LOAD(runtime.quick_ticks) || !writer_is_open(thread, thread->mode.instance))
        return;
    static const struct firing_ops exit_ops = {.time = exit_time};
    struct trigger_place place = {thread, thread->mode.instance, {.function = frame.function}};
    struct firing firing;
    firing_init(&firing, &exit_ops, &place);
    const struct settings *settings = firing.instance.settings;
    firing.cause.duration_ns = ticks_to_ns(settings->rate, ticks);
    firing.time = now;
    triggers_fire_after(&firing, frame.flags >> FRAME_TRIGGERS_SHIFT & settings->function_triggers);
    triggers_update_quick_ticks();
}

void triggers_snapshot(void)
{
    struct thread *thread = LOAD_ACQUIRE(runtime.joined) ? thread_current() : NULL;
    if (!thread)
        return;
    struct trigger_context context = trigger_context_of(TOP_INSTANCE);
    struct snapshot_note cause = {
        .time = writer_now(thread, TOP_INSTANCE), .tid = thread->tid, .cpu = writer_cpu(thread)};
    __builtin_memcpy(cause.name, thread->name, sizeof cause.name);
    if (!snapshot_take(&context, SNAPSHOT_NUMBERED, &cause))
        runtime_count(LOSS_NO_SNAPSHOT, 1);
}
