#include "event/format_builder.h"

#include <errno.h>
#include <string.h>

#define STRING_ROOM (EVENT_FORMAT_MAX_BYTES - sizeof(struct format_builder))

void builder_append(struct format_builder *builder, struct span text)
{
    builder->failed |= !range_fits(builder->string_bytes, text.length, STRING_ROOM);
    if (builder->failed)
        return;
    memcpy(builder->buffer->bytes + builder->string_bytes, text.start, text.length);
    builder->string_bytes += text.length;
}

static uint16_t add_string(struct format_builder *builder, struct span text)
{
    size_t start = builder->string_bytes;
    builder_append(builder, text);
    builder_append(builder, (struct span){"", 1});
    return (uint16_t)start;
}

void builder_begin(struct format_builder *builder, struct format_buffer *buffer, struct span system,
                   struct span name)
{
    builder->buffer = buffer;
    builder->string_bytes = 0;
    builder->alignment = sizeof(uint32_t);
    builder->failed = false;
    builder->head = (struct catalog_event){.fixed_bytes = FTRAIL_COMMON_BYTES, .layout_key = HASH_SEED};
    builder->head.system = add_string(builder, system);
    builder->head.name = add_string(builder, name);
}

void builder_add_field(struct format_builder *builder, struct ftrail_field field, struct span type,
                       struct span name)
{
    struct catalog_event *head = &builder->head;
    size_t offset = round_up(head->fixed_bytes, field.alignment);
    builder->failed |= head->field_count == FORMAT_MAX_FIELDS || !field.alignment ||
                       !range_fits(offset, field.size, FTRAIL_RECORD_MAX_BYTES);
    if (builder->failed)
        return;
    struct catalog_field *added = &builder->fields[head->field_count++];
    *added =
        (struct catalog_field){(uint16_t)offset, field.size, field.item_size, field.kind, field.shape, 0, 0};
    /* C and C++ spell some types differently, so the type's name is left out of the key. */
    head->layout_key =
        hash_bytes(hash_bytes(head->layout_key, added, sizeof *added), name.start, name.length);
    added->type = add_string(builder, span_is(type, "_Bool") ? span_of("bool") : type);
    added->name = add_string(builder, name);
    head->fixed_bytes = (uint16_t)(offset + field.size);
    builder->alignment = max_u64(builder->alignment, field.alignment);
}

bool builder_has_field(const struct format_builder *builder, struct span name)
{
    for (size_t i = 0; i < builder->head.field_count && !builder->failed; i++)
        if (span_is(name, (const char *)builder->buffer->bytes + builder->fields[i].name))
            return true;
    return false;
}

void builder_begin_print(struct format_builder *builder, struct span printf_format)
{
    builder->head.print = (uint16_t)builder->string_bytes;
    builder_append(builder, span_of("\""));
    for (size_t i = 0; i < printf_format.length; i++) {
        static const char special[] = "\"\\\n\t\r";
        uint8_t c = (uint8_t)printf_format.start[i];
        const char *found = strchr(special, c);
        if (found)
            builder_append(builder, (struct span){(char[]){'\\', "\"\\ntr"[found - special]}, 2});
        else if (c < ' ' || c == 0x7f)
            builder_append(builder,
                           (struct span){(char[]){'\\', '0' + c / 64, '0' + c / 8 % 8, '0' + c % 8}, 4});
        else
            builder_append(builder, (struct span){&printf_format.start[i], 1});
    }
    builder_append(builder, span_of("\""));
}

static uint64_t hash_string(uint64_t hash, const struct format_builder *builder, uint16_t offset)
{
    const char *text = (const char *)builder->buffer->bytes + offset;
    return hash_bytes(hash, text, strlen(text) + 1);
}

int builder_end(struct format_builder *builder, struct event_format *format)
{
    add_string(builder, span_of(""));
    if (builder->failed)
        return -EINVAL;
    struct catalog_event *head = &builder->head;
    head->fixed_bytes = (uint16_t)round_up(head->fixed_bytes, builder->alignment);
    head->key = hash_bytes(head->layout_key, &head->flags, sizeof head->flags);
    head->key = hash_string(hash_string(head->key, builder, head->system), builder, head->name);
    head->key = hash_string(head->key, builder, head->print);

    uint8_t *bytes = builder->buffer->bytes;
    size_t field_bytes = head->field_count * sizeof *builder->fields;
    memmove(bytes + sizeof *head + field_bytes, bytes, builder->string_bytes);
    memcpy(bytes, head, sizeof *head);
    memcpy(bytes + sizeof *head, builder->fields, field_bytes);
    return event_format_open(format, cursor_over(bytes, sizeof *head + field_bytes + builder->string_bytes));
}
