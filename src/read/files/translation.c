#include "read/files/translation.h"

#include <string.h>

uint32_t translate_function(const struct translation *translation, uint32_t function)
{
    const struct module_move *modules = translation->modules.items;
    size_t after = 0;
    for (size_t end = translation->modules.count; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (modules[middle].first <= function)
            after = middle + 1;
        else
            end = middle;
    }
    const struct module_move *module = after ? &modules[after - 1] : NULL;
    return module && function - module->first < module->count ? function - module->first + module->new_first
                                                              : 0;
}

static uint32_t translate_thread(const struct translation *translation, uint32_t thread)
{
    if (thread >= thread_id_from_tid(0))
        return thread_id_from_tid(translate_pid(translation, thread - thread_id_from_tid(0)));
    return thread ? thread + translation->thread_offset : 0;
}

/* An event without a format must not take on another recording's. */
static uint16_t translate_event(const struct translation *translation, uint16_t id)
{
    if (id < FIRST_EVENT_ID)
        return id;
    const struct id_map_cell *cell = id_map_find(&translation->events, id);
    return cell ? (uint16_t)cell->value : EVENT_ID_LIMIT;
}

void translate_stack(const struct translation *translation, struct shadow_stack *shadow)
{
    shadow->head.thread = translate_thread(translation, shadow->head.thread);
    shadow->head.pid = translate_pid(translation, shadow->head.pid);
    shadow->head.tid = translate_pid(translation, shadow->head.tid);
    for (size_t i = 0; i < min_u64(shadow->head.depth, SHADOW_STACK_FRAMES); i++) {
        shadow->frames[i].function = translate_function(translation, shadow->frames[i].function);
        shadow->frames[i].entered = translate_time(translation, shadow->frames[i].entered);
    }
}

static uint32_t translate_word(const struct translation *translation, uint32_t word)
{
    return (word & ~FUNCTION_ID_MASK) | translate_function(translation, word & FUNCTION_ID_MASK);
}

/* An exit finds its entry by the time, so both ends of a duration must be rounded as timestamps are. */
static uint64_t duration_until(const struct translation *translation, uint64_t end, uint64_t duration)
{
    return translate_time(translation, end) - translate_time(translation, end - duration);
}

/* A merged trace has positions of its own, so the marks of an earlier cut would mislead a splice. */
static void translate_wide(const struct translation *translation, struct stored_record *record)
{
    if (stored_has_span(record)) {
        record->value = span_make(duration_until(translation, record->time, span_duration(record->value)),
                                  record->value & ((1U << SPAN_DEPTH_BITS) - 1));
    } else if (stored_is_wide(record, WIDE_SUSPENDED) || stored_is_wide(record, WIDE_WAITED)) {
        record->value = duration_until(translation, record->time, record->value);
    } else if (stored_is_wide(record, WIDE_STACK)) {
        union stack_name name = {record->value};
        name.id += name.id ? translation->stack_offset : 0;
        record->value = name.word;
    } else if (stored_is_wide(record, WIDE_NOTHING)) {
        record->value = 0;
    }
    record->word = translate_word(translation, record->word);
}

union translated_fields {
    struct sync_payload sync;
    struct stack_payload stack;
    uint32_t values[VALUES_MAX_BYTES / sizeof(uint32_t)];
};

static void translate_sized(const struct translation *translation, struct stored_record *record,
                            union translated_fields *fields)
{
    if (stored_read_sync(record, &fields->sync)) {
        struct sync_payload *sync = &fields->sync;
        sync->time = translate_time(translation, sync->time);
        sync->thread = translate_thread(translation, sync->thread);
        sync->tid = translate_pid(translation, sync->tid);
        sync->pid = translate_pid(translation, sync->pid);
        sync->image += translation->image_offset;
        record->fields = (const uint8_t *)fields;
        record->value = sizeof *sync;
    } else if (record->word == EVENT_ID_STACK && record->value >= sizeof fields->stack.function) {
        record->value = min_u64(record->value, sizeof fields->stack);
        record->fields = memcpy(fields, record->fields, record->value);
        fields->stack.function = translate_function(translation, fields->stack.function);
    } else if (!stored_is_values(record)) {
        record->word = translate_event(translation, (uint16_t)record->word);
    } else if ((record->word & VALUES_WERE_FETCHED) && record->value >= sizeof *fields->values &&
               record->value <= sizeof fields->values) {
        record->fields = memcpy(fields, record->fields, record->value);
        *fields->values = (uint32_t)translate_duration(translation, *fields->values);
    }
}

bool translate_piece(const struct translation *translation, const struct stream_piece *piece,
                     uint64_t *run_start, struct piece_builder *output)
{
    struct column_decoder columns;
    if (!piece->columns || columns_open(&columns, piece->columns, piece->size) < 0)
        return false;
    union translated_fields fields;
    for (struct stored_record record; stored_next(&columns, run_start, &record);) {
        if (record.kind == RECORD_ENTRY)
            record.word = translate_word(translation, record.word);
        else if (record.kind == RECORD_WIDE)
            translate_wide(translation, &record);
        else if (record.kind == RECORD_SIZED)
            translate_sized(translation, &record, &fields);
        record.time = translate_time(translation, record.time);
        piece_add(output, &record);
    }
    return !columns_have_failed(&columns);
}

struct cursor translate_outline(const struct translation *translation, struct cursor outline,
                                uint64_t *run_start, struct outline_builder *output)
{
    struct outline_head *head = &output->head;
    uint64_t earlier_start = *run_start;
    if (!cursor_left(&outline) || !outline_decode(outline, head, output->series)) {
        *run_start = 0;
        return (struct cursor){0};
    }
    if (head->count && output->series[head->last].thread) {
        *run_start = head->last_sync_time;
        head->last_sync_time = translate_time(translation, head->last_sync_time);
    }
    for (struct series *series = output->series; series < output->series + head->count; series++) {
        if (series->thread) {
            series->first_time = translate_time(translation, series->first_time);
            series->last_time = translate_time(translation, series->last_time);
        } else if (series == output->series && earlier_start) {
            series->last_time =
                translate_time(translation, time_in_run(earlier_start, series->last_time)) & RECORD_TIME_MASK;
        } else {
            return (struct cursor){0};
        }
        series->thread = translate_thread(translation, series->thread);
        series->tid = translate_pid(translation, series->tid);
        series->last_event = translate_event(translation, series->last_event);
        /* A duration may be rounded up, so this stays a bound. */
        if (series->longest && series->longest != UINT64_MAX)
            series->longest = translate_duration(translation, series->longest) + 1;
    }
    return outline_finish(output);
}
