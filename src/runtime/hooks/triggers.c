#include "runtime/hooks/triggers.h"

#include "runtime/hooks/writer.h"

static struct snapshot_note cause_at(const struct thread *thread, uint64_t time, uint32_t function)
{
    struct snapshot_note cause = {
        .function = function, .time = time, .tid = thread->tid, .cpu = writer_cpu(thread)};
    __builtin_memcpy(cause.name, thread->name, sizeof cause.name);
    return cause;
}

void triggers_begin(const struct firing *firing)
{
    struct trigger_context context = trigger_context_of(firing->instance);
    if (firing->slots)
        triggers_fire_early(&context, firing->slots, writer_now(firing->thread, firing->instance));
}

void triggers_finish(const struct firing *firing)
{
    struct trigger_context context = trigger_context_of(firing->instance);
    if (writer_is_open(firing->thread, firing->instance)) {
        bool wants_stack = firing->wants_stack;
        FOR_EACH_SLOT (slot, firing->slots)
            wants_stack |=
                context.settings->triggers[slot].action == TRIGGER_STACKTRACE && trigger_take(&context, slot);
        if (wants_stack)
            stack_record(firing->thread, firing->instance, firing->stack);
    }
    if (!firing->slots)
        return;
    struct snapshot_note cause =
        cause_at(firing->thread, writer_now(firing->thread, firing->instance), firing->stack.function);
    cause.event = firing->event;
    triggers_fire_late(&context, firing->slots, &cause);
}

static uint64_t quick_ticks(void)
{
    const struct joined_instance *instance = &runtime.instances[LOAD(runtime.functions.instance)];
    const struct settings *settings = instance->settings;
    uint64_t ticks = LOAD(runtime.thresh_ticks) ? LOAD(runtime.thresh_ticks) : UINT64_MAX;
    FOR_EACH_SLOT (slot, settings->function_triggers & TIMING_TRIGGERS) {
        const struct trigger *trigger = &settings->triggers[slot];
        uint64_t ns = trigger->action == TRIGGER_WORST ? LOAD(instance->head->max_latency_ns) : trigger->ns;
        ticks = min_u64(ticks, ns_to_ticks(settings->rate, ns));
    }
    return ticks;
}

void triggers_update_quick_ticks(void)
{
    /* Whoever stores last must have seen the last change. */
    for (uint64_t ticks; (ticks = quick_ticks()) != LOAD(runtime.quick_ticks);)
        __atomic_store_n(&runtime.quick_ticks, ticks, __ATOMIC_SEQ_CST);
}

void triggers_end_call(struct thread *thread, struct frame frame, uint64_t now)
{
    uint64_t ticks = excess_over(now, frame.entered);
    if (ticks < LOAD(runtime.quick_ticks) || !writer_is_open(thread, thread->mode.instance))
        return;
    struct trigger_context context = trigger_context_of(thread->mode.instance);
    struct snapshot_note cause = cause_at(thread, now, frame.function);
    cause.duration_ns = ticks_to_ns(context.settings->rate, ticks);
    triggers_fire_late(&context, frame.flags >> FRAME_TRIGGERS_SHIFT & context.settings->function_triggers,
                       &cause);
    triggers_update_quick_ticks();
}

void triggers_snapshot(void)
{
    struct thread *thread = LOAD_ACQUIRE(runtime.joined) ? thread_current() : NULL;
    if (!thread)
        return;
    struct trigger_context context = trigger_context_of(TOP_INSTANCE);
    struct snapshot_note cause = cause_at(thread, writer_now(thread, TOP_INSTANCE), 0);
    if (!snapshot_take(&context, SNAPSHOT_NUMBERED, &cause))
        runtime_count(LOSS_NO_SNAPSHOT, 1);
}
