#include "format/outline.h"

#include "format/columns.h"

#include <string.h>

_Static_assert(sizeof(struct series) == 64 && sizeof(struct outline_head) == 16, "file layout");

void outline_begin(struct outline_builder *builder)
{
    builder->head = (struct outline_head){0};
    builder->latest = 0;
}

static struct series *start_series(struct outline_builder *builder, struct series series)
{
    struct outline_head *head = &builder->head;
    /* No ring's sub-buffer holds so many runs. */
    if (head->count == OUTLINE_MAX_SERIES) {
        builder->series[head->last].flags |= SERIES_IS_OPAQUE;
        return &builder->series[head->last];
    }
    series.floor = series.anchor = NO_DEPTH;
    head->last = head->count++;
    builder->series[head->last] = series;
    return &builder->series[head->last];
}

/* Returns the series that a record with this time belongs to. */
static struct series *take_record(struct outline_builder *builder, uint32_t low_time, unsigned flags)
{
    struct series *series = builder->head.count ? &builder->series[builder->head.last]
                                                : start_series(builder, (struct series){0});
    uint64_t base = builder->head.last_sync_time;
    uint64_t time = base + ((low_time - (uint32_t)base) & RECORD_TIME_MASK);
    builder->latest = series->thread ? max_u64(builder->latest, time) : builder->latest;
    series->last_time = series->thread ? builder->latest : time;
    series->flags |= flags | (series->flags & SERIES_ENDS_THREAD ? SERIES_IS_OPAQUE : 0);
    return series;
}

void outline_add_short(struct outline_builder *builder, uint32_t entries, uint32_t exits, uint32_t low_time)
{
    if (entries || exits)
        take_record(builder, low_time, SERIES_HAS_CALLS | SERIES_PASSES_TIME)->rise += entries - exits;
}

static void take_exit(struct series *series, uint32_t depth, uint64_t duration)
{
    series->floor = (uint32_t)min_u64(series->floor, depth);
    series->anchor = depth;
    series->rise = 0;
    series->longest = max_u64(series->longest, duration);
    series->flags |= SERIES_HAS_CALLS;
}

void outline_add_wide(struct outline_builder *builder, struct cursor *payloads, uint32_t low_time)
{
    struct wide_record wide;
    if (!cursor_read(payloads, sizeof wide, &wide))
        return;
    uint32_t type = wide_type_of(wide);
    bool is_late = type == WIDE_ABANDONED || type == WIDE_INFERRED;
    struct series *series =
        take_record(builder, low_time, is_late || type == WIDE_WAITED ? 0 : SERIES_PASSES_TIME);
    if (type == WIDE_EXIT || is_late)
        take_exit(series, span_depth(wide.value), span_duration(wide.value));
    else if (type == WIDE_DEEP_EXIT)
        take_exit(series, (uint32_t)min_u64(wide.value, NO_DEPTH - 1), UINT64_MAX);
    else if (type == WIDE_WAITED)
        series->longest = max_u64(series->longest, wide.value);
    else if (type == WIDE_THREAD_END)
        series->flags |= SERIES_ENDS_THREAD;
    else if (type != WIDE_CALLER && type != WIDE_ENTRY_ONLY && type != WIDE_NOTHING && type != WIDE_RESULT)
        series->flags |= SERIES_IS_OPAQUE;
}

static uint32_t identity_of(const struct sync_payload *sync)
{
    uint64_t hash = hash_bytes(HASH_SEED, &sync->tid, sizeof sync->tid);
    hash = hash_bytes(hash, &sync->pid, sizeof sync->pid);
    hash = hash_bytes(hash, &sync->image, sizeof sync->image);
    hash = hash_bytes(hash, sync->name, sizeof sync->name);
    return (uint32_t)(hash ^ hash >> 32);
}

/* Whether `run`, a series of one run, follows `series` directly. A collector does not number its runs. */
static bool extends(const struct series *series, const struct series *run)
{
    return series->thread == run->thread && series->identity == run->identity &&
           (series->flags & (SERIES_BY_TID | SERIES_ENDS_THREAD)) == run->flags &&
           (run->flags || series->first_run + series->runs == run->first_run);
}

static void take_sync(struct outline_builder *builder, const struct sync_payload *sync)
{
    struct outline_head *head = &builder->head;
    builder->latest = max_u64(builder->latest, sync->time);
    head->last_sync_time = sync->time;
    uint32_t depth = sync->flags & SYNC_HAS_CONTEXT ? (uint16_t)sync->depth : sync->depth;
    struct series run = {.thread = sync->thread,
                         .tid = sync->tid,
                         .identity = identity_of(sync),
                         .first_run = sync->run,
                         .depth = sync->flags & SYNC_BY_TID ? 0 : depth,
                         .flags = sync->flags & SYNC_BY_TID ? SERIES_BY_TID : 0,
                         .first_time = builder->latest,
                         .last_time = builder->latest};
    uint16_t *recent = &builder->recent[sync->thread % OUTLINE_RECENT_THREADS];
    if (*recent < head->count && extends(&builder->series[*recent], &run))
        head->last = *recent;
    else
        start_series(builder, run);
    *recent = (uint16_t)head->last;
    builder->series[head->last].runs++;
    builder->series[head->last].flags |=
        (sync->dropped ? SERIES_HAS_DROPS : 0) | (sync->thread ? 0 : SERIES_IS_OPAQUE);
}

void outline_add_sized(struct outline_builder *builder, struct cursor *payloads, uint32_t low_time)
{
    struct sized_record sized;
    cursor_read(payloads, sizeof sized, &sized);
    const uint8_t *bytes = cursor_take(payloads, sized.payload_bytes);
    struct sync_payload sync;
    if (payloads->failed || (sized.type & SIZED_VALUES))
        return;
    if (sized.type != SIZED_SYNC)
        take_record(builder, low_time, SERIES_PASSES_TIME)->last_event = sized.type;
    else if (sized.payload_bytes < sizeof sync)
        take_record(builder, low_time, SERIES_IS_OPAQUE);
    else
        take_sync(builder, memcpy(&sync, bytes, sizeof sync));
}

static uint8_t *put_words(uint8_t *out, const void *words, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const uint8_t *)words + at, sizeof word);
        out = varint_put(out, word);
    }
    return out;
}

static void read_words(struct cursor *stored, void *words, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint32_t))
        memcpy((uint8_t *)words + at, &(uint32_t){cursor_varint(stored)}, sizeof(uint32_t));
}

/* Numbers are stored so that the usual ones are small. */
struct cursor outline_finish(struct outline_builder *builder)
{
    uint8_t *out = put_words(builder->bytes, &builder->head, sizeof builder->head);
    for (uint32_t i = 0; i < builder->head.count; i++) {
        struct series series = builder->series[i];
        series.floor++;
        series.anchor++;
        series.last_time -= series.first_time;
        series.first_time = builder->head.last_sync_time - series.first_time;
        out = put_words(out, &series, sizeof series);
    }
    return cursor_over(builder->bytes, (size_t)(out - builder->bytes));
}

bool outline_decode(struct cursor stored, struct outline_head *head, struct series *series)
{
    read_words(&stored, head, sizeof *head);
    if (head->count > OUTLINE_MAX_SERIES || head->last >= max_u64(head->count, 1))
        return false;
    for (uint32_t i = 0; i < head->count && !stored.failed; i++) {
        read_words(&stored, &series[i], sizeof *series);
        series[i].floor--;
        series[i].anchor--;
        series[i].first_time = head->last_sync_time - series[i].first_time;
        series[i].last_time += series[i].first_time;
    }
    return !stored.failed;
}

struct cursor outline_of_columns(struct outline_builder *builder, const uint8_t *columns, size_t size)
{
    struct column_decoder decoder;
    bool is_sound = columns_open(&decoder, columns, size) == 0;
    uint32_t entries = 0;
    uint32_t exits = 0;
    outline_begin(builder);
    while (cursor_left(&decoder.ops)) {
        uint32_t last_time = decoder.low_time;
        uint32_t op = columns_next_op(&decoder);
        entries += op >= OP_FIRST_ENTRY;
        exits += op == OP_EXIT;
        if (LIKELY(op != OP_WIDE && op != OP_SIZED))
            continue;
        outline_add_short(builder, entries, exits, last_time);
        entries = exits = 0;
        /* The copy lets the decoder stay in registers. */
        struct cursor payloads = decoder.payloads;
        (op == OP_WIDE ? outline_add_wide : outline_add_sized)(builder, &payloads, decoder.low_time);
        decoder.payloads = payloads;
    }
    outline_add_short(builder, entries, exits, decoder.low_time);
    struct cursor outline = outline_finish(builder);
    outline.failed = !is_sound || decoder.ops.failed || decoder.steps.failed || decoder.payloads.failed;
    return outline;
}
