#include "event/span/format.h"

#include "event/tokens.h"

#include <stdio.h>
#include <string.h>

/* Two of these leave at least a third of a record for strings. */
#define PART_MAX_BYTES 1280
#define FIELD_NAME_BYTES 160

static const char *const miss_texts[SPAN_MISS_KINDS][2] = {
    [SPAN_NO_START] = {"end had no start", "ends had no start"},
    [SPAN_RESTARTED] = {"start was replaced by another with the same key",
                        "starts were replaced by others with the same key"},
    [SPAN_DROPPED] = {"start was dropped from a full table", "starts were dropped from a full table"},
    [SPAN_NO_KEY] = {"event had no readable key or time", "events had no readable key or time"},
    [SPAN_UNENDED] = {"start had no end", "starts had no end"},
};

const char *span_miss_text(enum span_miss miss, uint64_t count)
{
    return miss_texts[miss][count != 1];
}

bool span_holds_fields_of(const struct event_format *format)
{
    size_t dynamic = 0;
    for (size_t i = 0; i < format->head->field_count; i++)
        dynamic += format->fields[i].shape == FTRAIL_SHAPE_DYNAMIC;
    return format->head->fixed_bytes <= PART_MAX_BYTES && dynamic <= SPAN_MAX_DYNAMIC_FIELDS &&
           format->head->field_count <= (FORMAT_MAX_FIELDS - SPAN_RECORD_FIELDS) / 2;
}

struct span_part span_part_of(const struct event_format *format, size_t at)
{
    struct span_part part = {.at = (uint16_t)at};
    if (!format || !span_holds_fields_of(format))
        return part;
    part.fixed_bytes = (uint16_t)(format->head->fixed_bytes - FTRAIL_COMMON_BYTES);
    for (const struct catalog_field *field = format->fields;
         field < format->fields + format->head->field_count; field++) {
        if (field->shape != FTRAIL_SHAPE_DYNAMIC)
            continue;
        part.text_mask |= (uint32_t)field_is_text(field) << part.dynamic_count;
        part.dynamic[part.dynamic_count++] = field->offset;
    }
    return part;
}

/* One of the two events, and where the span's format has its fields. */
struct span_source {
    const struct event_format *format; /* NULL if the span goes without its fields */
    enum span_side side;
    size_t first_field;
};

/* A name that is taken gets the prefix "start_" or "end_". */
static void add_fields(struct format_builder *builder, struct span_source *source, size_t at)
{
    const struct event_format *format = source->format;
    source->first_field = builder->head.field_count;
    for (size_t i = 0; format && i < format->head->field_count; i++) {
        const struct catalog_field *field = &format->fields[i];
        char name[FIELD_NAME_BYTES];
        snprintf(name, sizeof name, "%s", format->strings + field->name);
        for (unsigned tries = 1; builder_has_field(builder, span_of(name)); tries++)
            snprintf(name, sizeof name, "%s%.0u_%.128s", source->side == SPAN_START ? "start" : "end",
                     tries > 1 ? tries : 0, format->strings + field->name);
        builder->head.fixed_bytes = (uint16_t)(at + field->offset - FTRAIL_COMMON_BYTES);
        builder_add_field(builder,
                          (struct ftrail_field){1, field->size, field->item_size, field->kind, field->shape},
                          span_of(format->strings + field->type), span_of(name));
    }
    builder->head.fixed_bytes =
        (uint16_t)round_up(at + span_part_of(format, at).fixed_bytes, sizeof(uint64_t));
}

/* How many addresses a probe prints in parentheses before its arguments. A span leaves those out. */
static size_t leading_addresses(const struct event_format *format)
{
    struct span print = span_of(format->head->flags & EVENT_IS_PROBE ? format->print : "");
    return span_starts_with(print, "\"(%pS <- %ps)") ? 2 : span_starts_with(print, "\"(%pS)");
}

/* The start may be in another program, where this one's names for addresses would be wrong. */
static void add_conversions(struct format_builder *builder, struct span text, bool keeps_names)
{
    for (size_t at = 0; at < text.length; at++) {
        struct span rest = span_after(text, at);
        bool is_pair = span_starts_with(rest, "%%") || (span_starts_with(rest, "\\") && rest.length > 1);
        if (span_is(rest, "\\n"))
            return;
        bool is_name = !keeps_names && (span_starts_with(rest, "%pS") || span_starts_with(rest, "%ps"));
        builder_append(builder, (struct span){rest.start, is_pair || is_name ? 2 : 1});
        at += is_name ? 2 : is_pair;
    }
}

static void add_print_text(struct format_builder *builder, const struct span_source *source)
{
    const char *rest = source->format->print;
    bool is_first = true;
    for (struct token token; (token = token_next(&rest)).type == TOKEN_STRING && token.text.length >= 2;
         is_first = false) {
        struct span text = {token.text.start + 1, token.text.length - 2};
        if (is_first && leading_addresses(source->format))
            text = span_after(text, min_u64(span_find(text, ')') + 2, text.length));
        if (is_first && text.length)
            builder_append(builder, span_of(source->side == SPAN_START ? " start: " : " end: "));
        add_conversions(builder, text, source->side == SPAN_END);
    }
}

/* Copies the arguments of the event's print format, with the names that its fields have in the span. */
static void add_print_arguments(struct format_builder *builder, const struct span_source *source)
{
    const struct event_format *format = source->format;
    const char *rest = format->print;
    size_t skipped = leading_addresses(format);
    size_t commas = 0;
    size_t depth = 0;
    struct span before[2] = {span_of(""), span_of("")};
    for (const char *from = rest;; from = rest) {
        struct token token = token_next(&rest);
        if (token.type == TOKEN_END)
            return;
        depth = excess_over(depth + span_is(token.text, "("), span_is(token.text, ")"));
        commas += !depth && span_is(token.text, ",");
        bool names_field =
            span_is(before[0], "->") || (span_is(before[0], "(") && span_starts_with(before[1], "__get_"));
        const struct catalog_field *field = names_field ? event_format_field(format, token.text) : NULL;
        before[1] = before[0];
        before[0] = token.text;
        if (commas <= skipped || builder->failed)
            continue;
        builder_append(builder, span_between(from, field ? token.text.start : rest));
        if (field)
            builder_append(
                builder,
                span_of((const char *)builder->buffer->bytes +
                        builder->fields[source->first_field + (size_t)(field - format->fields)].name));
    }
}

static struct span_source source_for(const struct event_format *format, enum span_side side)
{
    return (struct span_source){.format = format && span_holds_fields_of(format) ? format : NULL,
                                .side = side};
}

int span_format(struct span name, const struct event_format *start, const struct event_format *end,
                struct format_buffer *buffer, struct event_format *format, struct span_layout *layout)
{
    static const struct ftrail_field wide = {8, 8, 8, FTRAIL_KIND_UNSIGNED, FTRAIL_SHAPE_SINGLE};
    static const struct ftrail_field id = {4, 4, 4, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_SINGLE};
    static const struct ftrail_field comm = {1, THREAD_NAME_BYTES, 1, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_ARRAY};
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of(SPAN_SYSTEM), name);
    builder.head.flags = EVENT_IS_SPAN;
    builder_add_field(&builder, wide, span_of("u64"), span_of("duration_ns"));
    builder_add_field(&builder, id, span_of("pid_t"), span_of("start_pid"));
    builder_add_field(&builder, id, span_of("pid_t"), span_of("start_tgid"));
    builder_add_field(&builder, comm, span_of("char"), span_of("start_comm"));
    struct span_source sources[SPAN_SIDES] = {source_for(start, SPAN_START), source_for(end, SPAN_END)};
    add_fields(&builder, &sources[SPAN_END], sizeof(struct span_record));
    *layout = (struct span_layout){.start = span_part_of(start, builder.head.fixed_bytes)};
    add_fields(&builder, &sources[SPAN_START], layout->start.at);
    layout->fixed_bytes = builder.head.fixed_bytes;

    builder.head.print = (uint16_t)builder.string_bytes;
    builder_append(&builder, span_of("\"duration_ns=%llu start_pid=%d"));
    for (enum span_side side = 0; side < SPAN_SIDES; side++)
        if (sources[side].format)
            add_print_text(&builder, &sources[side]);
    builder_append(&builder, span_of("\", REC->duration_ns, REC->start_pid"));
    for (enum span_side side = 0; side < SPAN_SIDES; side++)
        if (sources[side].format)
            add_print_arguments(&builder, &sources[side]);
    return builder_end(&builder, format);
}

struct event_format missed_span_format(struct span name, struct format_buffer *buffer)
{
    static const struct ftrail_field word = {4, 4, 4, FTRAIL_KIND_UNSIGNED, FTRAIL_SHAPE_SINGLE};
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of(SPAN_SYSTEM), name);
    builder.head.flags = EVENT_IS_MISSED_SPAN;
    builder_add_field(&builder, word, span_of("u32"), span_of("miss"));
    builder_add_field(&builder, word, span_of("u32"), span_of("count"));
    builder_begin_print(&builder, span_of("not timed: %u %s"));
    builder_append(&builder, span_of(", REC->count, __print_symbolic(REC->miss * 2 + (REC->count != 1)"));
    for (unsigned i = 0; i < 2 * SPAN_MISS_KINDS; i++) {
        char symbol[96];
        snprintf(symbol, sizeof symbol, ", { %u, \"%s\" }", i, miss_texts[i / 2][i % 2]);
        builder_append(&builder, span_of(symbol));
    }
    builder_append(&builder, span_of(")"));
    struct event_format format;
    builder_end(&builder, &format);
    return format;
}

size_t span_copy_part(uint8_t *record, size_t size, size_t limit, const struct span_part *part,
                      struct event_record fields)
{
    size_t fixed_bytes = min_u64(part->fixed_bytes, fields.size - FTRAIL_COMMON_BYTES);
    if (!range_fits(part->at, fixed_bytes, size))
        return size;
    __builtin_memcpy(record + part->at, fields.bytes + FTRAIL_COMMON_BYTES, fixed_bytes);
    size_t count = min_u64(part->dynamic_count, SPAN_MAX_DYNAMIC_FIELDS);
    for (size_t i = 0; i < count; i++) {
        size_t offset = (size_t)part->dynamic[i] - FTRAIL_COMMON_BYTES;
        if (!range_fits(offset, sizeof(uint32_t), fixed_bytes))
            continue;
        struct span bytes = record_field(fields, part->dynamic[i], sizeof(uint32_t), true);
        /* Each later field keeps room for one word. */
        size_t room = excess_over(limit, size + (count - 1 - i) * sizeof(uint64_t)) & -sizeof(uint64_t);
        size_t length = min_u64(bytes.length, room);
        size_t padded = round_up(length, sizeof(uint64_t));
        if (padded)
            __builtin_memset(record + size + padded - sizeof(uint64_t), 0, sizeof(uint64_t));
        __builtin_memcpy(record + size, bytes.start, length);
        if (length && length < bytes.length && (part->text_mask >> i & 1))
            __builtin_memcpy(record + size + length - sizeof "...", "...", sizeof "...");
        uint32_t location = (uint32_t)(length << 16 | size);
        __builtin_memcpy(record + part->at + offset, &location, sizeof location);
        size += padded;
    }
    return size;
}
