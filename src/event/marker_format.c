#include "event/marker_format.h"

#include "event/conversion.h"

#include <stdio.h>

#define NAME_MAX_LENGTH 64

/* Returns the last word in the text that could name a variable, such as "fd" in "bad fd=0x". */
static struct span name_before(struct span text)
{
    for (size_t end = text.length; end > 0;) {
        size_t start = end;
        while (start > 0 && is_word_character(text.start[start - 1]) && !(text.start[start - 1] & 0x80))
            start--;
        if (start < end && !is_digit(text.start[start]) && end - start <= NAME_MAX_LENGTH)
            return (struct span){text.start + start, end - start};
        end = start - (start == end);
    }
    return span_of("");
}

static struct ftrail_field field_for(enum conversion_type type, size_t size, const char **type_name)
{
    bool is_long = size == sizeof(long);
    uint16_t bytes =
        is_long || type == CONVERTS_REAL || type == CONVERTS_POINTER ? sizeof(long) : sizeof(int);
    struct ftrail_field field = {bytes, bytes, bytes, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_SINGLE};
    *type_name = is_long ? "long" : "int";
    if (type == CONVERTS_SIGNED || type == CONVERTS_UNSIGNED) {
        static const char *const names[2][sizeof(long) + 1] = {
            {[1] = "signed char", [2] = "short", [4] = "int", [8] = "long"},
            {[1] = "unsigned char", [2] = "unsigned short", [4] = "unsigned int", [8] = "unsigned long"},
        };
        /* A char or a short keeps the alignment of an int. */
        field.size = field.item_size = (uint16_t)size;
        field.kind = type == CONVERTS_SIGNED ? FTRAIL_KIND_SIGNED : FTRAIL_KIND_UNSIGNED;
        *type_name = names[type == CONVERTS_UNSIGNED][size];
    } else if (type == CONVERTS_REAL) {
        field.kind = FTRAIL_KIND_REAL;
        *type_name = "double";
    } else if (type == CONVERTS_POINTER) {
        field.kind = FTRAIL_KIND_POINTER;
        *type_name = "void *";
    } else if (type == CONVERTS_STRING) {
        field.item_size = 1;
        field.shape = FTRAIL_SHAPE_DYNAMIC;
        *type_name = "char";
    }
    return field;
}

static void add_argument(struct format_builder *builder, enum conversion_type type, size_t size,
                         struct span name, uint64_t kinds)
{
    size_t index = builder->head.field_count;
    unsigned kind = index < FTRAIL_MARKER_MAX_ARGUMENTS
                        ? kinds >> (index * FTRAIL_KIND_BITS) & ((1U << FTRAIL_KIND_BITS) - 1)
                        : FTRAIL_KIND_NONE;
    /* The compiler has checked this too, unless its warnings were silenced. */
    builder->failed |= kind == FTRAIL_KIND_NONE || (type == CONVERTS_STRING && kind != FTRAIL_KIND_POINTER) ||
                       (type == CONVERTS_REAL) != (kind == FTRAIL_KIND_REAL);

    char numbered[32];
    for (int clashes = 0; !name.length || builder_has_field(builder, name); clashes++)
        name =
            (struct span){numbered, (size_t)snprintf(numbered, sizeof numbered,
                                                     clashes ? "arg%zu_%d" : "arg%zu", index + 1, clashes)};
    const char *type_name;
    struct ftrail_field field = field_for(type, size, &type_name);
    builder_add_field(builder, field, span_of(type_name), name);
}

void marker_describe(struct format_builder *builder, const char *format, uint64_t kinds)
{
    struct conversion conversion;
    for (const char *rest = format; conversion_next(&rest, &conversion);) {
        if (conversion.type == CONVERTS_NOTHING)
            continue;
        if (conversion.width == NUMBER_IS_ARGUMENT)
            add_argument(builder, CONVERTS_SIGNED, sizeof(int), span_of(""), kinds);
        if (conversion.precision == NUMBER_IS_ARGUMENT)
            add_argument(builder, CONVERTS_SIGNED, sizeof(int), span_of(""), kinds);
        add_argument(builder, conversion.type, conversion.size, name_before(conversion.before), kinds);
    }

    /* No argument may be left over, as some are if the format numbers them, as in "%2$s". */
    builder->failed |= !builder->failed && kinds >> (builder->head.field_count * FTRAIL_KIND_BITS);
    builder_begin_print(builder, span_of(format));
    for (size_t i = 0; i < builder->head.field_count && !builder->failed; i++) {
        bool is_string = builder->fields[i].shape == FTRAIL_SHAPE_DYNAMIC;
        builder_append(builder, span_of(is_string ? ", __get_str(" : ", REC->"));
        builder_append(builder, span_of((const char *)builder->buffer->bytes + builder->fields[i].name));
        builder_append(builder, span_of(is_string ? ")" : ""));
    }
}
