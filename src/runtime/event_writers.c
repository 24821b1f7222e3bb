#include "runtime/event_writers.h"

#include "runtime/tail.h"
#include "runtime/writer.h"
#include "runtime/x86_64/arch.h"
#include "select/conversion.h"

static const struct event *event_of(const struct ftrail_site *site)
{
    return site->event;
}

static void put(struct thread *thread, unsigned instance, const struct event *event, const void *record,
                size_t size)
{
    if (!writer_is_open(thread, instance) || (thread->muted_instances >> instance & 1))
        return;
    writer_put(thread, instance,
               &(struct draft){.type = DRAFT_EVENT,
                               .function = event->id,
                               .depth = thread_shown_depth(thread, instance),
                               .fields = (const uint32_t *)((const char *)record + FTRAIL_COMMON_BYTES),
                               .value = round_up(size, sizeof(uint32_t)) - FTRAIL_COMMON_BYTES});
}

void event_write_slowly(const struct ftrail_site *site, void *record, size_t size)
{
    struct thread *thread = LOAD(runtime.instances[TOP_INSTANCE].head->on) ? thread_current() : NULL;
    if (thread && size > FTRAIL_RECORD_MAX_BYTES)
        runtime_tally(TALLY_OVERSIZED, 1);
    else if (thread)
        put(thread, TOP_INSTANCE, event_of(site), record, size);
}

static void count(const struct ftrail_site *site, void *record, size_t size)
{
    (void)record, (void)size;
    /* The CPU is only a hint, which keeps the cache line at home. */
    const struct rseq *rseq = (const struct rseq *)((char *)__builtin_thread_pointer() + runtime.rseq_offset);
    FETCH_ADD(trail_counters(&runtime.trail)[LOAD(rseq->cpu_id) % COUNTER_ROWS][event_of(site)->id], 1);
}

static bool passes(const struct event *event, unsigned listener, struct event_record record)
{
    const struct filter *filter = LOAD_ACQUIRE(event->filters[listener]);
    if (!filter)
        return true;
    struct filter_context context = {.event = event->id, .comm = ""};
    const struct thread *thread = filter->needs_context ? thread_current() : NULL;
    if (thread)
        context = (struct filter_context){event->id, thread->tid, writer_cpu(thread), thread->name};
    return filter_accepts(filter, record, &context);
}

void event_write_anywhere(const struct ftrail_site *site, void *record, size_t size)
{
    const struct event *event = event_of(site);
    bool is_oversized = size > FTRAIL_RECORD_MAX_BYTES;
    for (unsigned listeners = LOAD_ACQUIRE(event->listeners); listeners; listeners &= listeners - 1) {
        unsigned listener = (unsigned)__builtin_ctz(listeners);
        struct thread *thread;
        /* Its fields were never assigned, so no filter can judge it. */
        if (is_oversized && (listener != COUNTERS_LISTEN || LOAD(event->filters[listener])))
            runtime_tally(TALLY_OVERSIZED, 1);
        else if (!passes(event, listener, (struct event_record){record, size}))
            continue;
        else if (listener == COUNTERS_LISTEN)
            count(site, record, size);
        else if (listener == TOP_INSTANCE)
            arch_write_event(site, record, size);
        else if ((thread = thread_current()))
            put(thread, listener, event, record, size);
    }
}

/* For the top instance alone, and a filter that is one comparison of an integer field. */
static void write_if_in_range(const struct ftrail_site *site, void *record, size_t size)
{
    const struct filter *filter = LOAD_ACQUIRE(event_of(site)->filters[TOP_INSTANCE]);
    if (UNLIKELY(!filter || !filter->is_one_range || size > FTRAIL_RECORD_MAX_BYTES))
        event_write_anywhere(site, record, size);
    else if (filter->tests[0].next[filter_field_in_range(&filter->tests[0], record)] == FILTER_ACCEPT)
        arch_write_event(site, record, size);
}

ftrail_writer *event_writer_for(const struct event *event)
{
    const struct filter *filter = event->filters[TOP_INSTANCE];
    if (event->listeners == 1 << TOP_INSTANCE && (!filter || filter->is_one_range))
        return filter ? write_if_in_range : arch_write_event;
    return event->listeners == 1 << COUNTERS_LISTEN && !event->filters[COUNTERS_LISTEN]
               ? count
               : event_write_anywhere;
}

void event_write_marker(const struct ftrail_site *site, void *arguments, size_t size)
{
    const struct event *event = event_of(site);
    const uint64_t *word = arguments;
    uint32_t record[(FTRAIL_COMMON_BYTES + (FTRAIL_MARKER_MAX_ARGUMENTS + 2) * sizeof *word +
                     FTRAIL_DYNAMIC_MAX_BYTES) /
                    4];
    struct ftrail_tail tail = {(char *)record, event->fixed_bytes,
                               event->fixed_bytes + FTRAIL_DYNAMIC_MAX_BYTES, event->string_count};
    ftrail_writer *write = LOAD_ACQUIRE(event->write);
    for (const struct marker_step *step = event->steps; step < event->steps + event->step_count;
         step++, word++) {
        uint32_t *field = record + step->offset / sizeof *record;
        if (UNLIKELY(step->is_padded))
            field[1] = 0;
        if (step->size) {
            field[0] = (uint32_t)*word;
            if (step->size == sizeof *word)
                field[1] = (uint32_t)(*word >> 32);
            continue;
        }
        /* A negative precision is none. */
        int precision = step->precision == NUMBER_IS_ARGUMENT ? (int)word[-1] : step->precision;
        field[0] = tail_add_string(&tail, (const char *)*word, (size_t)precision);
    }
    (void)size;
    write(site, record, tail.size);
}
