#include "runtime/events/event_writers.h"

#include "arch/hooks.h"
#include "event/hist/update.h"
#include "event/span/format.h"
#include "runtime/coroutine/switches.h"
#include "runtime/events/function_ranges.h"
#include "runtime/events/spans.h"
#include "runtime/events/synthetic_events.h"
#include "runtime/hooks/graph.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/triggers.h"
#include "runtime/hooks/writer.h"

#include <sys/rseq.h>

/* What the triggers of one event may need, with a walk of the stack. */
#define DISPATCH_STACK_BYTES (8 * KB)

static const struct runtime_event *event_of(const struct ftrail_site *site)
{
    return site->event;
}

static bool put(struct thread *thread, unsigned instance, uint32_t id, const void *record, size_t size)
{
    if (!writer_is_open(thread, instance) || (thread->muted_instances >> instance & 1))
        return false;
    /*
     * Calls that have returned unseen must end before the event. The record lies in the program's innermost
     * frame, so its address serves as the stack pointer. If it lies on a hook's stack, the hook has ended
     * them already.
     */
    if (UNLIKELY(thread_infers_an_end(thread)) && !hook_stack_holds((uintptr_t)record)) {
        switches_follow(thread, (uintptr_t)record, false);
        graph_end_dead_calls(thread, (uintptr_t)record, false);
    }
    writer_put(
        thread, instance,
        &(struct pending_record){.type = PENDING_EVENT,
                                 .function = id,
                                 .depth = thread_shown_depth(thread, instance),
                                 .fields = (const uint32_t *)((const char *)record + FTRAIL_COMMON_BYTES),
                                 .value = round_up(size, sizeof(uint32_t)) - FTRAIL_COMMON_BYTES});
    return true;
}

struct pending_event {
    const struct ftrail_site *site;
    void *record;
    size_t size;
    unsigned instance;          /* for write_to_instance() */
    struct event_origin origin; /* zeroed unless the event is generated */
};

static void write_to_instance(void *context)
{
    const struct pending_event *pending = context;
    struct thread *thread = thread_current();
    if (thread && pending->size > FTRAIL_RECORD_MAX_BYTES)
        runtime_count(LOSS_OVERSIZED, 1);
    else if (thread)
        put(thread, pending->instance, event_of(pending->site)->id, pending->record, pending->size);
}

void event_write_slowly(const struct ftrail_site *site, void *record, size_t size, unsigned instance)
{
    if (LOAD(runtime.instances[instance].head->on))
        hook_call_with_room(write_to_instance,
                            &(struct pending_event){site, record, size, .instance = instance});
}

static void count(const struct ftrail_site *site, void *record, size_t size)
{
    (void)record, (void)size;
    /* Any row would count correctly. Using the CPU's own keeps its cache line from moving between CPUs. */
    const struct rseq *rseq = (const struct rseq *)((char *)__builtin_thread_pointer() + runtime.rseq_offset);
    FETCH_ADD(trail_counters(&runtime.trail)[LOAD(rseq->cpu_id) % COUNTER_ROWS][event_of(site)->id], 1);
}

static bool passes(const struct runtime_event *event, const struct kept_filter *kept,
                   struct event_record record)
{
    const struct filter *filter = LOAD_ACQUIRE(kept->current);
    if (!filter)
        return true;
    struct filter_context context = {.event = event->id, .comm = ""};
    const struct thread *thread = filter->needs_context ? thread_current() : NULL;
    if (thread)
        context = (struct filter_context){event->id, thread->tid, writer_cpu(thread), thread->name,
                                          function_ranges_hold};
    return filter_accepts(filter, record, &context);
}

static bool put_cause(const struct firing *firing)
{
    const struct trigger_place *place = firing->context;
    const struct trigger_cause *cause = &firing->cause;
    return put(place->thread, place->instance, cause->common.event, cause->record.bytes, cause->record.size);
}

static const struct firing_ops event_ops = {
    firing_time,         put_cause,         firing_may_record_stack,
    firing_record_stack, firing_walk_stack, synthetic_events_generate};

static struct stack_start stack_of(const struct pending_event *pending)
{
    if (pending->origin.stack)
        return *pending->origin.stack;
    /* The record lies in the program's innermost frame, or for a marker, in the one below. */
    return (struct stack_start){.inner = (uintptr_t)pending->record,
                                .skipped = pending->site->type != FTRAIL_SITE_EVENT};
}

static __attribute__((noinline)) void write_with_extras(const struct pending_event *pending,
                                                        unsigned instance)
{
    const struct runtime_event *event = event_of(pending->site);
    struct trigger_place place = {thread_current(), instance, stack_of(pending)};
    if (!place.thread)
        return;
    struct firing firing;
    firing_init(&firing, &event_ops, &place);
    firing.cause.format = &event->format;
    firing.cause.record = (struct event_record){pending->record, pending->size};
    firing.cause.is_muted = place.thread->muted_instances >> instance & 1;
    firing.nesting = pending->origin.nesting;
    firing.cause.common.event = pending->origin.other_id ? pending->origin.other_id : event->id;
    if (event->format.head->flags & EVENT_IS_SPAN)
        firing.cause.duration_ns = ((const struct span_record *)pending->record)->duration_ns;
    event_dispatch(&firing, &event->extras[instance]->plan, LOAD_ACQUIRE(event->filters[instance].current));
}

static __attribute__((noinline)) void follow_spans(const struct pending_event *pending, uint64_t time)
{
    struct stack_start stack = stack_of(pending);
    spans_follow(event_of(pending->site), (struct event_record){pending->record, pending->size}, time,
                 (struct event_origin){.stack = &stack, .nesting = pending->origin.nesting + 1});
}

static void put_for_current(unsigned instance, uint16_t id, const void *record, size_t size)
{
    struct thread *thread = thread_current();
    if (thread)
        put(thread, instance, id, record, size);
}

static void write_to_listeners(void *context)
{
    const struct pending_event *pending = context;
    const struct ftrail_site *site = pending->site;
    void *record = pending->record;
    size_t size = pending->size;
    const struct runtime_event *event = event_of(site);
    bool is_oversized = size > FTRAIL_RECORD_MAX_BYTES;
    unsigned listeners = LOAD_ACQUIRE(event->listeners);
    /* A span ends before its end's other listeners take their time, and starts after those of its start. */
    uint64_t time = listeners >> SPANS_LISTEN ? writer_now(NULL, TOP_INSTANCE) : 0;
    for (; listeners; listeners &= listeners - 1) {
        unsigned listener = (unsigned)__builtin_ctz(listeners);
        /*
         * An oversized record's fields were never assigned, so it can be counted only if there is no filter.
         */
        if (is_oversized && (listener != COUNTERS_LISTEN || LOAD(event->filters[listener].current)))
            runtime_count(LOSS_OVERSIZED, 1);
        else if (listener == SPANS_LISTEN)
            follow_spans(pending, time);
        else if (UNLIKELY(LOAD_ACQUIRE(event->with_extras) >> listener & 1))
            write_with_extras(pending, listener);
        else if (!passes(event, &event->filters[listener], (struct event_record){record, size}))
            continue;
        else if (listener == COUNTERS_LISTEN)
            count(site, record, size);
        else if (UNLIKELY(pending->origin.other_id))
            put_for_current(listener, pending->origin.other_id, record, size);
        else if (listener == TOP_INSTANCE)
            arch_write_event(site, record, size);
        else
            arch_write_event_to(site, record, size, listener);
    }
}

void event_write_anywhere(const struct ftrail_site *site, void *record, size_t size)
{
    hook_call_with_room(write_to_listeners, &(struct pending_event){site, record, .size = size});
}

bool event_may_generate(struct event_origin origin, size_t size)
{
    /* The room is unknown on one of the runtime's own stacks, which hold the deepest nesting. */
    size_t room = stack_room_below(thread_if_any(), arch_stack_pointer());
    if (origin.nesting <= SYNTHETIC_MAX_NESTING && (!room || room >= size + DISPATCH_STACK_BYTES))
        return true;
    FETCH_ADD(runtime.instances[TOP_INSTANCE].head->dropped, 1);
    return false;
}

void event_write_generated(const struct runtime_event *event, void *record, size_t size,
                           struct event_origin origin)
{
    struct ftrail_site site = {.event = (void *)event, .type = FTRAIL_SITE_EVENT};
    hook_call_with_room(write_to_listeners, &(struct pending_event){&site, record, size, .origin = origin});
}

void event_write_beside(const struct runtime_event *event, uint16_t id, const void *record, size_t size)
{
    unsigned listeners = LOAD_ACQUIRE(event->listeners);
    unsigned with_extras = LOAD_ACQUIRE(event->with_extras);
    for (unsigned instance = 0; instance < INSTANCE_LIMIT; instance++) {
        const struct event_plan *plan = with_extras >> instance & 1 ? &event->extras[instance]->plan : NULL;
        if ((listeners >> instance & 1) &&
            (!plan || event_plan_is_on(plan, runtime.instances[instance].head)))
            put_for_current(instance, id, record, size);
    }
}

/* For the top instance alone, and a filter that is one comparison of an integer field. */
static void write_if_in_range(const struct ftrail_site *site, void *record, size_t size)
{
    const struct filter *filter = LOAD_ACQUIRE(event_of(site)->filters[TOP_INSTANCE].current);
    if (UNLIKELY(!filter || !filter->is_one_range || size > FTRAIL_RECORD_MAX_BYTES))
        event_write_anywhere(site, record, size);
    else if (filter->tests[0].next[filter_field_in_range(&filter->tests[0], record)] == FILTER_ACCEPT)
        arch_write_event(site, record, size);
}

/* Returns false, having done nothing, if the hit needs the dispatcher. */
ALWAYS_INLINE bool count_in_plain_hist(const struct event_extras *extras, const void *record, size_t size)
{
    /* These two acquires pair with the stores in event_choose_writer() and update_extras(). */
    const struct hist_program *program = LOAD_ACQUIRE(extras->plain_hist);
    const struct thread *thread = thread_if_current();
    if (UNLIKELY(!program || !thread || (thread->muted_instances >> TOP_INSTANCE & 1) ||
                 size > FTRAIL_RECORD_MAX_BYTES))
        return false;
    const struct filter *condition = LOAD_ACQUIRE(extras->plan.conditions[program->slot]);
    if (UNLIKELY(condition && !condition->is_one_range))
        return false;
    if (!hist_is_active(program, runtime.instances[TOP_INSTANCE].head) ||
        (condition &&
         condition->tests->next[filter_field_in_range(condition->tests, record)] != FILTER_ACCEPT))
        return true;
    const struct rseq *rseq = thread_rseq(thread);
    return hist_update_plainly(program, record, thread->tid, rseq ? LOAD(rseq->cpu_id) : thread->id);
}

/* For the top instance alone, and an event whose extras have a `plain_hist`. */
static void write_to_plain_hist(const struct ftrail_site *site, void *record, size_t size)
{
    const struct event_extras *extras = event_of(site)->extras[TOP_INSTANCE];
    if (UNLIKELY(!count_in_plain_hist(extras, record, size)))
        event_write_anywhere(site, record, size);
    else if (LOAD(extras->plan.is_enabled))
        arch_write_event(site, record, size);
}

static const struct hist_program *find_plain_hist(const struct runtime_event *event)
{
    const struct event_plan *plan = &event->extras[TOP_INSTANCE]->plan;
    if (event->listeners != 1 << TOP_INSTANCE || !(event->with_extras >> TOP_INSTANCE & 1) ||
        !plan->triggers || (plan->triggers & (plan->triggers - 1)) || plan->switches || plan->wants_stack ||
        plan->wants_user_stack || (plan->is_enabled && event->filters[TOP_INSTANCE].current))
        return NULL;
    const struct hist_program *program = plan->hists[__builtin_ctzll(plan->triggers)];
    return program && program->is_plain ? program : NULL;
}

ftrail_writer *event_choose_writer(struct runtime_event *event)
{
    const struct filter *filter = event->filters[TOP_INSTANCE].current;
    struct event_extras *extras = event->extras[TOP_INSTANCE];
    if (extras)
        STORE_RELEASE(extras->plain_hist, find_plain_hist(event));
    if (extras && extras->plain_hist)
        return write_to_plain_hist;
    if (event->with_extras & event->listeners)
        return event_write_anywhere;
    if (event->listeners == 1 << TOP_INSTANCE && (!filter || filter->is_one_range))
        return filter ? write_if_in_range : arch_write_event;
    return event->listeners == 1 << COUNTERS_LISTEN && !event->filters[COUNTERS_LISTEN].current
               ? count
               : event_write_anywhere;
}

bool event_writer_only_counts(ftrail_writer *write)
{
    return write == count;
}
