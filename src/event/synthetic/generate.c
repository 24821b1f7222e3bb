#include "event/synthetic/generate.h"

#include "event/synthetic/definition.h"

_Static_assert(SYNTHETIC_STACK_FRAMES * sizeof(uint64_t) <= SYNTHETIC_STRING_BYTES,
               "a stack fits a string's room");

void synthetic_generate(const struct firing *firing, uint64_t key, synthetic_source *source,
                        const void *context)
{
    if (firing->ops->generate)
        firing->ops->generate(firing, key, &(struct synthetic_values){source, context});
}

static size_t copy_string(uint8_t *to, struct span text, size_t most)
{
    size_t length = 0;
    for (; length < min_u64(text.length, most) && text.start[length]; length++)
        to[length] = (uint8_t)text.start[length];
    return length;
}

static size_t copy_stack(uint8_t *to, struct span stack)
{
    size_t most = min_u64(stack.length, SYNTHETIC_STACK_FRAMES * sizeof(uint64_t));
    size_t size = 0;
    while (size + sizeof(uint64_t) <= most && integer_at(stack.start + size, sizeof(uint64_t), false))
        size += sizeof(uint64_t);
    if (size)
        __builtin_memcpy(to, stack.start, size);
    return size;
}

size_t synthetic_fill(const struct event_format *format, const struct synthetic_values *values,
                      uint8_t *record)
{
    size_t size = round_up(format->head->fixed_bytes, sizeof(uint64_t));
    __builtin_memset(record, 0, size);
    for (size_t i = 0; i < format->head->field_count; i++) {
        const struct catalog_field *field = &format->fields[i];
        struct synthetic_value value = values->source(values->context, i);
        if (field->shape == FTRAIL_SHAPE_ARRAY) {
            copy_string(record + field->offset, value.bytes, field->size);
            continue;
        }
        if (field->shape == FTRAIL_SHAPE_DYNAMIC) {
            bool is_text = field_is_text(field);
            size_t length = is_text ? copy_string(record + size, value.bytes, SYNTHETIC_STRING_BYTES - 1)
                                    : copy_stack(record + size, value.bytes);
            value.number = (length + is_text) << 16 | size;
            /* The zeros end a string, and keep the next stack aligned. */
            size_t padded = round_up(length + is_text, sizeof(uint64_t));
            __builtin_memset(record + size + length, 0, padded - length);
            size += padded;
        }
        __builtin_memcpy(record + field->offset, &value.number, field->size);
    }
    return size;
}
