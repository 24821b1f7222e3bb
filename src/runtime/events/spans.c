#include "runtime/events/spans.h"

#include "event/span/format.h"
#include "runtime/events/function_ranges.h"
#include "runtime/events/span_roles.h"
#include "runtime/events/state.h"
#include "runtime/hooks/writer.h"

#include <errno.h>

/* One event on its way through its roles. */
struct span_moment {
    const struct thread *thread;
    const struct runtime_event *event;
    struct event_record record;
    struct event_origin origin;
    uint64_t time;
};

static void note_miss(const struct span_role *role, enum span_miss miss, uint32_t count)
{
    if (LIKELY(!count) || (role->span->expected_misses >> miss & 1))
        return;
    FETCH_ADD(role->span->table.head->misses[miss], count);
    struct missed_span_record record = {.miss = miss, .count = count};
    if (role->span->missed_id)
        event_write_beside(role->event, role->span->missed_id, &record, sizeof record);
}

static void start(const struct span_role *role, const struct span_moment *moment, uint64_t key)
{
    const struct thread *thread = moment->thread;
    struct span_start start = {moment->time, thread->tid, thread->pid, .event = moment->event->id,
                               .size = (uint16_t)(moment->record.size - FTRAIL_COMMON_BYTES)};
    __builtin_memcpy(start.name, thread->name, sizeof start.name);
    const struct span_table *table = &role->span->table;
    struct span_claim claim = span_table_add(table, key, &start, moment->record.bytes + FTRAIL_COMMON_BYTES);
    span_table_open(table, claim, writer_now(thread, TOP_INSTANCE));
    note_miss(role, SPAN_RESTARTED, claim.has_replaced);
    note_miss(role, SPAN_DROPPED, claim.dropped);
}

/* Returns the event that the record is to be written as, and sets `layout` to suit it. */
static const struct runtime_event *choose_layout(const struct span_role *role, uint16_t start, uint16_t end,
                                                 struct span_layout *layout)
{
    const struct runtime_event *event = role->event;
    /* The table is not trusted, and no record may be shorter than the format by which it is filtered. */
    if (!span_table_find_layout(&role->span->table, start, end, layout) || layout->id < FIRST_EVENT_ID ||
        layout->id >= EVENT_ID_LIMIT || layout->fixed_bytes > FTRAIL_RECORD_MAX_BYTES)
        *layout = (struct span_layout){.id = event->id};
    const struct runtime_event *exact = LOAD_ACQUIRE(events_state.events.by_id[layout->id]);
    event = exact && (exact->format.head->flags & EVENT_IS_SPAN) ? exact : event;
    layout->fixed_bytes =
        (uint16_t)round_up(max_u64(layout->fixed_bytes, event->fixed_bytes), sizeof(uint64_t));
    return event;
}

static __attribute__((noinline)) void end(const struct span_role *role, const struct span_moment *moment,
                                          uint64_t key)
{
    struct span_start start;
    uint8_t fields[FTRAIL_RECORD_MAX_BYTES];
    int result = span_table_take(&role->span->table, key, &start, fields + FTRAIL_COMMON_BYTES,
                                 sizeof fields - FTRAIL_COMMON_BYTES);
    if (result < 0) {
        note_miss(role, result == -ENOENT ? SPAN_NO_START : SPAN_DROPPED, 1);
        return;
    }
    struct span_layout layout;
    const struct runtime_event *event = choose_layout(role, start.event, moment->event->id, &layout);
    if (!LOAD(event->listeners))
        return;
    union {
        struct span_record head;
        uint8_t bytes[FTRAIL_RECORD_MAX_BYTES];
    } record;
    size_t size = layout.fixed_bytes;
    __builtin_memset(&record, 0, size);
    record.head.duration_ns = ticks_to_ns(top_settings()->rate, excess_over(moment->time, start.time));
    record.head.start_tid = (int32_t)start.tid;
    record.head.start_pid = (int32_t)start.pid;
    __builtin_memcpy(record.head.start_name, start.name, sizeof start.name);
    /* If the strings of both events do not fit, each keeps at least half of the room. */
    size_t reserved = min_u64(start.size, (sizeof record - size) / 2);
    size = span_copy_part(record.bytes, size, sizeof record - reserved, &role->part, moment->record);
    size = span_copy_part(record.bytes, size, sizeof record, &layout.start,
                          (struct event_record){fields, FTRAIL_COMMON_BYTES + start.size});
    struct event_origin origin = moment->origin;
    origin.other_id = layout.id == event->id ? 0 : layout.id;
    event_write_generated(event, &record, size, origin);
}

static bool passes(const struct span_role *role, const struct span_moment *moment)
{
    const struct thread *thread = moment->thread;
    return !role->filter ||
           filter_accepts(role->filter, moment->record,
                          &(struct filter_context){moment->event->id, thread->tid, writer_cpu(thread),
                                                   thread->name, function_ranges_hold});
}

void spans_follow(const struct runtime_event *event, struct event_record record, uint64_t time,
                  struct event_origin origin)
{
    const struct thread *thread = thread_current();
    if (!thread)
        return;
    struct span_moment moment = {thread, event, record, origin, time};
    for (const struct span_role *role = LOAD_ACQUIRE(event->roles); role; role = role->next) {
        uint64_t key;
        if (!passes(role, &moment))
            continue;
        if (!span_key_of(&role->key, record, thread->tid, thread->pid, &key) || LOAD(runtime.clock_lost))
            note_miss(role, SPAN_NO_KEY, 1);
        else if (!role->is_end)
            start(role, &moment, key);
        else if (event_may_generate(origin, 2 * (size_t)FTRAIL_RECORD_MAX_BYTES))
            end(role, &moment, key);
        else /* The start must not stay for a later end to find. */
            span_table_take(&role->span->table, key, &(struct span_start){0}, &(uint8_t){0}, 0);
    }
}
