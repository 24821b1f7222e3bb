#include "collect/tracefs/formats.h"

#include "base/memory.h"
#include "collect/tracefs/tracefs.h"

#include <errno.h>
#include <event-parse.h>
#include <string.h>

struct tep_event *kernel_event_parse(struct tep_handle *tep, const char *system, const char *name)
{
    system = without_kernel_prefix(span_of(system)).start;
    struct tep_event *event = tep_find_event_by_name(tep, system, name);
    int size = 0;
    AUTO_FREE char *file = string_format("events/%s/%s/format", system, name);
    AUTO_FREE char *text = event ? NULL : kernel_read_file(file, &size);
    if (text)
        tep_parse_format(tep, &event, text, (unsigned long)size, system);
    return event;
}

/* An array of no size takes the rest of the record. */
static bool is_dynamic(const struct tep_format_field *field)
{
    return (field->flags & TEP_FIELD_IS_DYNAMIC) || !field->size;
}

static size_t item_size_of(const struct tep_format_field *field)
{
    if (is_dynamic(field))
        return field->elementsize;
    if (!(field->flags & TEP_FIELD_IS_ARRAY))
        return (size_t)field->size;
    return field->arraylen ? (size_t)field->size / field->arraylen : 1;
}

static struct ftrail_field layout_of(const struct tep_format_field *field)
{
    size_t item = item_size_of(field);
    bool is_number = item && item <= sizeof(uint64_t) && !(item & (item - 1));
    struct ftrail_field layout = {
        .alignment = is_number ? item : 1,
        .size = (uint16_t)field->size,
        .item_size = is_number ? item : 1,
        .kind = field->flags & TEP_FIELD_IS_SIGNED ? FTRAIL_KIND_SIGNED : FTRAIL_KIND_UNSIGNED,
        .shape = FTRAIL_SHAPE_SINGLE,
    };
    if (field->flags & TEP_FIELD_IS_POINTER)
        layout.kind = FTRAIL_KIND_POINTER;
    if (is_dynamic(field)) {
        layout.shape = FTRAIL_SHAPE_DYNAMIC;
        layout.alignment = layout.size = sizeof(uint32_t);
    } else if (field->flags & TEP_FIELD_IS_ARRAY) {
        layout.shape = FTRAIL_SHAPE_ARRAY;
    } else if (!is_number) {
        layout.kind = FTRAIL_KIND_OTHER;
        layout.item_size = layout.size;
    }
    return layout;
}

static void add_field(struct format_builder *builder, const struct tep_format_field *field)
{
    struct span type = span_of(field->type);
    if (field->flags & TEP_FIELD_IS_DYNAMIC)
        type = span_after(type, min_u64(span_find(type, ' ') + 1, type.length));
    type.length = span_find(type, '[');
    builder_add_field(builder, layout_of(field), type, span_of(field->name));
}

int kernel_format_init(struct kernel_format *converted, struct tep_event *event, const char *system)
{
    *converted = (struct kernel_format){.event = event};
    if (!event)
        return -ENOENT;
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of(system), span_of(event->name));
    for (const struct tep_format_field *field = converted->event->format.fields; field; field = field->next)
        add_field(&builder, field);
    builder_add_field(&builder, (struct ftrail_field){4, 4, 1, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_DYNAMIC},
                      span_of("char"), span_of(KERNEL_TEXT_FIELD));
    builder_begin_print(&builder, span_of("%s"));
    builder_append(&builder, span_of(", __get_str(" KERNEL_TEXT_FIELD ")"));
    struct event_format format;
    if (builder_end(&builder, &format) < 0)
        return -E2BIG;
    void *copy = memcpy(allocate_zeroed(format.size, 1), format.head, format.size);
    converted->format.head = copy;
    return event_format_open(&converted->format, cursor_over(copy, format.size));
}

void kernel_format_deinit(struct kernel_format *converted)
{
    free((void *)converted->format.head);
}

static struct span bytes_of(const struct tep_format_field *field, struct span raw)
{
    size_t offset = (size_t)field->offset;
    size_t size = field->size ? (size_t)field->size : excess_over(raw.length, offset);
    if ((field->flags & TEP_FIELD_IS_DYNAMIC) && range_fits(offset, sizeof(uint32_t), raw.length)) {
        uint64_t location = integer_at(raw.start + offset, sizeof(uint32_t), false);
        offset = (location & UINT16_MAX) + (field->flags & TEP_FIELD_IS_RELATIVE ? offset + size : 0);
        size = location >> 16;
    }
    return range_fits(offset, size, raw.length) ? (struct span){raw.start + offset, size} : span_of("");
}

static size_t add_to_tail(uint8_t *out, size_t size, const struct catalog_field *field, struct span bytes)
{
    size_t start = min_u64(round_up(size, field->item_size), FTRAIL_RECORD_MAX_BYTES);
    size_t length = min_u64(bytes.length, FTRAIL_RECORD_MAX_BYTES - start);
    memset(out + size, 0, start - size);
    memcpy(out + start, bytes.start, length);
    memcpy(out + field->offset, &(uint32_t){(uint32_t)(length << 16 | start)}, sizeof(uint32_t));
    return start + length;
}

struct event_record kernel_record_convert(const struct kernel_format *converted, struct span raw,
                                          bool with_text, uint8_t out[FTRAIL_RECORD_MAX_BYTES])
{
    const struct catalog_field *to = converted->format.fields;
    size_t size = converted->format.head->fixed_bytes;
    memset(out, 0, size);
    for (const struct tep_format_field *field = converted->event->format.fields; field;
         field = field->next, to++) {
        struct span bytes = bytes_of(field, raw);
        if (is_dynamic(field))
            size = add_to_tail(out, size, to, bytes);
        else
            memcpy(out + to->offset, bytes.start, min_u64(bytes.length, to->size));
    }
    if (with_text) {
        struct trace_seq text;
        trace_seq_init(&text);
        tep_print_event(converted->event->tep, &text,
                        &(struct tep_record){.data = (void *)raw.start, .size = (int)raw.length}, "%s",
                        TEP_PRINT_INFO);
        trace_seq_terminate(&text);
        size = add_to_tail(out, size, to, (struct span){text.buffer, text.len + 1});
        trace_seq_destroy(&text);
    }
    return (struct event_record){out, size};
}

struct format_search {
    struct tep_handle *tep;
    void (*visit)(void *context, const struct event_format *format);
    void *context;
};

static void convert_event(void *context, const struct event_format *name)
{
    const struct format_search *search = context;
    struct kernel_format converted;
    if (kernel_format_init(&converted, kernel_event_parse(search->tep, name->system, name->name),
                           name->system) == 0)
        search->visit(search->context, &converted.format);
    kernel_format_deinit(&converted);
}

void kernel_visit_formats(struct span pattern,
                          void (*visit)(void *context, const struct event_format *format), void *context)
{
    struct format_search search = {tep_alloc(), visit, context};
    if (!search.tep)
        return;
    tep_set_long_size(search.tep, sizeof(long));
    kernel_visit_events(pattern, convert_event, &search);
    tep_free(search.tep);
}
