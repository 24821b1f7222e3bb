#include "event/span/key.h"

#include "event/probe/format.h"

#include <errno.h>

int span_key_compile(struct span_key *key, const struct span_end *end, const struct event_format *format,
                     struct span_failure *failure)
{
    *key = (struct span_key){.count = max_u64(end->key_count, 1), .fields[0].source = KEY_THREAD};
    for (size_t i = 0; i < end->key_count; i++) {
        struct span name = end->keys[i];
        if (span_is(name, SPAN_THREAD_KEY) || span_is(name, SPAN_PROCESS_KEY)) {
            key->fields[i].source = span_is(name, SPAN_THREAD_KEY) ? KEY_THREAD : KEY_PROCESS;
            continue;
        }
        const struct catalog_field *field = event_format_field(format, name);
        bool is_integer = field && field->shape == FTRAIL_SHAPE_SINGLE && field_holds_integers(field);
        if (!is_integer && !(field && field_is_text(field))) {
            *failure = (struct span_failure){
                field ? "A key must be an integer, a pointer or a string" : "Field not found", name.start};
            return -EINVAL;
        }
        key->fields[i] =
            (struct span_key_field){is_integer ? KEY_INTEGER : KEY_TEXT, field->kind == FTRAIL_KIND_SIGNED,
                                    field->shape == FTRAIL_SHAPE_DYNAMIC, field->offset, field->size};
        const struct catalog_field *mask = field_faults_mask(format, field);
        if (mask) {
            key->faults_offset = mask->offset;
            key->faults |= 1U << (field - mask - 1);
        }
    }
    return 0;
}

static uint64_t value_of(const struct span_key_field *field, struct event_record record)
{
    struct span bytes = record_field(record, field->offset, field->size, field->is_dynamic);
    if (field->source == KEY_TEXT)
        return hash_bytes(HASH_SEED, bytes.start, span_find(bytes, '\0'));
    return bytes.length ? integer_at(bytes.start, field->size, field->is_signed) : 0;
}

bool span_key_of(const struct span_key *key, struct event_record record, uint32_t tid, uint32_t pid,
                 uint64_t *hash)
{
    *hash = HASH_SEED;
    for (const struct span_key_field *field = key->fields; field < key->fields + key->count; field++) {
        uint64_t common = field->source == KEY_THREAD ? tid : pid;
        *hash = hash_mix(*hash ^ (field->source >= KEY_THREAD ? common : value_of(field, record)));
    }
    return !key->faults ||
           !(integer_at(record.bytes + key->faults_offset, sizeof(uint32_t), false) & key->faults);
}
