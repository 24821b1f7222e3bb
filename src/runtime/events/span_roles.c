/*
 * A span's format has the fields of both of its events, which may belong to different programs. Each process
 * adds its own events to the catalog, and then looks there for those of the other side. So whichever comes
 * second finds both, adds the span's format, and notes its layout in the span's table.
 */
#include "runtime/events/span_roles.h"

#include "event/span/format.h"
#include "runtime/core/heap.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/events/state.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/leave.h"
#include "runtime/trail/prefault.h"
#include "runtime/trail/publish.h"

#include <string.h>

#define NAMED(span) (int)(span).length, (span).start

static struct event_registry *const events = &events_state.events;
static struct span_registry *const spans = &events_state.spans;

/* Every definition gets a new table, so the table's place identifies it. */
static uint64_t key_of_slot(size_t slot)
{
    return hash_mix(top_settings()->span_tables[slot].offset + runtime.join_count);
}

static const struct joined_span *join_span(size_t slot, const struct span_definition *definition)
{
    if (spans->joined[slot] && spans->joined[slot]->key == key_of_slot(slot))
        return spans->joined[slot];
    struct span_place place = top_settings()->span_tables[slot];
    size_t size = span_table_bytes(place);
    void *bytes = trail_map_extent(&runtime.trail, -1, place.offset, size);
    if (bytes)
        leave_note_mapping(bytes, size);
    struct joined_span *span = bytes ? heap_take(sizeof *span) : NULL;
    if (!span) {
        publish_note("the span %.*s is not timed in some process: out of memory", NAMED(definition->name));
        apply_note_failure(APPLY_NO_MEMORY);
        return NULL;
    }
    prefault_shared(bytes, size);
    struct event_format missed = missed_span_format(definition->name, &events->buffer);
    *span = (struct joined_span){key_of_slot(slot), span_table_at(bytes, place),
                                 .missed_id = publish_event(&missed)};
    for (enum span_miss miss = 0; miss < SPAN_MISS_KINDS; miss++)
        span->expected_misses |= (uint8_t)(span_expects_miss(definition, miss) << miss);
    /* The starts of an earlier attach have ended unseen, and must not be taken for those of later ends. */
    if (runtime.is_attached)
        FETCH_ADD(span->table.head->misses[SPAN_UNENDED], span_table_forget(&span->table, LOAD(process.pid)));
    return spans->joined[slot] = span;
}

/* Either of the two events may be NULL. Returns NULL if there is no room. */
static const struct runtime_event *connect_pair(const struct joined_span *span, struct span name,
                                                const struct event_format *const pair[SPAN_SIDES],
                                                const uint16_t ids[SPAN_SIDES])
{
    struct event_format format;
    struct span_layout layout;
    if (span_format(name, pair[SPAN_START], pair[SPAN_END], &events->buffer, &format, &layout) < 0)
        return NULL;
    const struct runtime_event *event = events_connect_format(&format);
    layout.events = (uint32_t)ids[SPAN_START] << 16 | ids[SPAN_END];
    layout.id = event ? event->id : 0;
    if (event && pair[SPAN_START] && pair[SPAN_END] && !span_table_add_layout(&span->table, &layout))
        publish_note("the span %.*s joins more than %d pairs of events; the others lack their start's fields",
                     NAMED(name), SPAN_LAYOUT_LIMIT);
    return event;
}

/*
 * Copies the catalog's next event format after `*position` into `spans->other`. The catalog may move when
 * anything is added to it, so only the position is kept.
 */
static bool next_format(size_t *position, struct event_format *format)
{
    struct cursor entries = trail_catalog(&runtime.trail);
    const uint8_t *first = entries.at;
    uint32_t type;
    cursor_take(&entries, *position);
    for (struct cursor payload; catalog_next(&entries, &type, &payload);) {
        *position = (size_t)(entries.at - first);
        size_t size = cursor_left(&payload);
        if (type == CATALOG_EVENT && size <= sizeof spans->other.bytes &&
            event_format_open(format, cursor_over(memcpy(spans->other.bytes, payload.at, size), size)) == 0)
            return true;
    }
    return false;
}

/* Pairs the event with each known one of the other side. Returns one of the span's events, or NULL. */
static const struct runtime_event *connect_pairs(const struct joined_span *span,
                                                 const struct span_definition *definition,
                                                 const struct runtime_event *own, enum span_side side)
{
    enum span_side other_side = side == SPAN_START ? SPAN_END : SPAN_START;
    const struct event_format *pair[SPAN_SIDES] = {0};
    uint16_t ids[SPAN_SIDES] = {0};
    pair[side] = &own->format;
    ids[side] = own->id;
    const struct runtime_event *latest = NULL;
    struct event_format other;
    /* Of two processes that each add their event and then search, at least one must find the other's. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    for (size_t position = 0; next_format(&position, &other);) {
        if (!span_end_selects(&definition->ends[other_side], &other))
            continue;
        pair[other_side] = &other;
        ids[other_side] = other.head->id;
        const struct runtime_event *event = connect_pair(span, definition->name, pair, ids);
        latest = event ? event : latest;
    }
    pair[other_side] = NULL;
    return latest ? latest : connect_pair(span, definition->name, pair, ids);
}

static const struct span_role *add_role(const struct span_role *next, const struct runtime_event *event,
                                        size_t slot, const struct span_definition *definition,
                                        enum span_side side)
{
    const struct span_end *end = &definition->ends[side];
    struct span_role role = {.next = next, .is_end = side == SPAN_END};
    struct span_failure failure;
    struct filter_failure filter_failure = {0};
    if (span_key_compile(&role.key, end, &event->format, &failure) < 0 ||
        (end->filter.length &&
         filter_compile(&events->filter, end->filter, &event->format, &filter_failure) < 0)) {
        publish_note("%s:%s does not %s the span %.*s, whose %s does not fit it: %s", event->format.system,
                     event->format.name, role.is_end ? "end" : "start", NAMED(definition->name),
                     filter_failure.message ? "filter" : "key",
                     filter_failure.message ? filter_failure.message : failure.reason);
        return next;
    }
    struct span_role *added = heap_take(sizeof role + (end->filter.length ? sizeof events->filter : 0));
    if (!added) {
        apply_note_failure(APPLY_NO_MEMORY);
        return next;
    }
    if (end->filter.length)
        role.filter = memcpy(added + 1, &events->filter, sizeof events->filter);
    if (!span_holds_fields_of(&event->format))
        publish_note("the span %.*s goes without the fields of %s:%s, which are too many",
                     NAMED(definition->name), event->format.system, event->format.name);
    role.part = span_part_of(&event->format, sizeof(struct span_record));
    role.span = join_span(slot, definition);
    role.event = role.span ? connect_pairs(role.span, definition, event, side) : NULL;
    return role.event ? memcpy(added, &role, sizeof role) : next;
}

bool span_roles_update(struct runtime_event *event)
{
    const struct settings *top = active_settings(TOP_INSTANCE);
    uint64_t hash = 0;
    struct span_definition definition;
    for (size_t slot = 0; top && slot < SPAN_LIMIT; slot++)
        if (span_in_slot(top, slot, &definition) &&
            (span_end_selects(&definition.ends[SPAN_START], &event->format) ||
             span_end_selects(&definition.ends[SPAN_END], &event->format)))
            hash = hash_mix(hash ^ key_of_slot(slot));
    if (hash == event->roles_hash)
        return event->roles;
    /* The ends are added last, and so come first: an event may end one span, and start the next of that name.
     */
    const struct span_role *roles = NULL;
    for (enum span_side side = 0; hash && side < SPAN_SIDES; side++)
        for (size_t slot = 0; slot < SPAN_LIMIT; slot++)
            if (span_in_slot(top, slot, &definition) &&
                span_end_selects(&definition.ends[side], &event->format))
                roles = add_role(roles, event, slot, &definition, side);
    event->roles_hash = hash;
    /* This pairs with the acquire in spans_follow(). */
    STORE_RELEASE(event->roles, roles);
    return roles;
}
