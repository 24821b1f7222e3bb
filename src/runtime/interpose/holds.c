#include "runtime/interpose/holds.h"

#include "runtime/events/events.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/triggers.h"
#include "runtime/hooks/writer.h"
#include "runtime/interpose/interpose.h"

struct hold_change {
    uintptr_t lock;
    uintptr_t call_site;
    enum hold_step step;
};

static bool holds_are_timed(void)
{
    return LOAD(runtime.functions.calls) == CALLS_WITHIN_HOLDS &&
           LOAD_ACQUIRE(interpose_state.sites[BUILTIN_HOLD].event);
}

static struct thread *timed_thread(void)
{
    struct thread *thread = thread_current();
    return thread && thread->mode.calls == CALLS_WITHIN_HOLDS ? thread : NULL;
}

static bool may_record(const struct thread *thread)
{
    return !thread->functions_muted && writer_is_open(thread, thread->mode.instance);
}

/* Records the step, and returns the record's time. */
static uint64_t record_step(struct thread *thread, const struct hold_change *change)
{
    const struct runtime_event *event = interpose_state.sites[BUILTIN_HOLD].event;
    struct hold_record record = {.lock = change->lock, .call_site = change->call_site, .step = change->step};
    SIGNAL_FENCE();
    return writer_put(
        thread, thread->mode.instance,
        &(struct pending_record){.type = PENDING_EVENT,
                                 .function = event->id,
                                 .fields = (const uint32_t *)(record.common + sizeof record.common),
                                 .value = sizeof record - sizeof record.common});
}

static void forget(struct thread *thread, uint32_t index)
{
    for (thread->held_count--; index < thread->held_count; index++)
        thread->held[index] = thread->held[index + 1];
}

static void begin(void *context)
{
    const struct hold_change *change = context;
    struct thread *thread = timed_thread();
    if (!thread || !may_record(thread))
        return;
    /* The oldest lock is the likeliest to have been released without passing a wrapper. */
    if (thread->held_count == HELD_LOCK_LIMIT)
        forget(thread, 0);
    struct held_lock held = {change->lock, change->call_site, record_step(thread, change)};
    thread->held[thread->held_count++ % HELD_LOCK_LIMIT] = held;
}

static void keep_max_latency(const struct trigger_context *trigger_context, const struct thread *thread,
                             struct max_latency note)
{
    note.tid = thread->tid;
    note.cpu = writer_cpu(thread);
    note.image = LOAD(runtime.image);
    note.uid = runtime.user;
    __builtin_memcpy(note.name, thread->name, sizeof note.name);
    if (!LOAD(runtime.confined))
        max_latency_describe_thread(&note);
    max_latency_keep(trigger_context, &note);
}

static void end(void *context)
{
    const struct hold_change *change = context;
    struct thread *thread = timed_thread();
    uint32_t count = thread ? (uint32_t)min_u64(thread->held_count, HELD_LOCK_LIMIT) : 0;
    while (count && thread->held[count - 1].lock != change->lock)
        count--;
    if (!count)
        return;
    struct held_lock held = thread->held[count - 1];
    forget(thread, count - 1);
    if (!may_record(thread))
        return;

    uint64_t now = record_step(thread, change);
    struct trigger_context trigger_context = trigger_context_of(thread->mode.instance);
    uint64_t ns = ticks_to_ns(trigger_context.settings->rate, excess_over(now, held.since));
    if (max_latency_is_new(&trigger_context, ns))
        keep_max_latency(&trigger_context, thread,
                         (struct max_latency){.start = held.since,
                                              .end = now,
                                              .ns = ns,
                                              .started_at = held.call_site,
                                              .ended_at = change->call_site});
}

void hold_begin(uintptr_t lock, uintptr_t call_site, enum hold_step step)
{
    if (holds_are_timed())
        hook_call_with_room(begin, &(struct hold_change){lock, call_site, step});
}

void hold_end(uintptr_t lock, uintptr_t call_site, enum hold_step step)
{
    if (holds_are_timed())
        hook_call_with_room(end, &(struct hold_change){lock, call_site, step});
}
