#include "event/usdt/events.h"

#include "event/glob.h"
#include "event/probe/format.h"

#include <stdio.h>

/* A note gives no names, and does not tell a string from a number. These come from the programs' manuals. */
static const struct known_string {
    const char *provider;
    const char *probes; /* a glob */
    uint8_t argument;   /* counted from 1 */
    const char *field;
} known_strings[] = {
    {"postgresql", "query__start", 1, "query"},
    {"postgresql", "query__done", 1, "query"},
    {"postgresql", "query__parse__*", 1, "query"},
    {"postgresql", "query__rewrite__*", 1, "query"},
    {"postgresql", "statement__status", 1, "status"},
    {"postgresql", "lwlock__*", 1, "tranche"},
    {"python", "function__*", 1, "filename"},
    {"python", "function__*", 2, "funcname"},
    {"python", "line", 1, "filename"},
    {"python", "line", 2, "funcname"},
    {"python", "import__find__load__*", 1, "module"},
    {"python", "audit", 1, "event"},
};

static struct usdt_shape own_shape(const struct usdt_notes *notes, size_t index)
{
    struct usdt_argument arguments[USDT_MAX_ARGUMENTS];
    struct usdt_shape shape = {
        (uint32_t)index, .count = (uint8_t)usdt_parse_arguments(notes->items[index].arguments, arguments)};
    for (size_t i = 0; i < shape.count; i++)
        shape.types[i] = arguments[i].type;
    return shape;
}

static bool can_merge(const struct usdt_shape *one, const struct usdt_shape *other)
{
    for (size_t i = 0; i < one->count; i++) {
        struct usdt_type first = one->types[i];
        struct usdt_type second = other->types[i];
        if (first.is_real != second.is_real || !first.size != !second.size ||
            (first.is_real && first.size != second.size))
            return false;
    }
    return one->count == other->count;
}

/* An unsigned type needs twice its size to fit a signed one. An unsigned 64-bit type, as of a pointer, wins.
 */
static struct usdt_type merge_types(struct usdt_type one, struct usdt_type other)
{
    if (one.is_signed == other.is_signed)
        return one.size > other.size ? one : other;
    struct usdt_type without_sign = one.is_signed ? other : one;
    struct usdt_type with_sign = one.is_signed ? one : other;
    with_sign.size = (uint8_t)max_u64(with_sign.size, 2 * (uint64_t)without_sign.size);
    return with_sign.size > sizeof(uint64_t) ? without_sign : with_sign;
}

void usdt_find_shapes(const struct usdt_notes *notes, struct usdt_shape *shapes)
{
    for (size_t index = 0; index < notes->count; index++) {
        shapes[index] = own_shape(notes, index);
        size_t first = notes->items[index].first_namesake;
        while (first < index &&
               !(shapes[first].first_note == first && can_merge(&shapes[first], &shapes[index])))
            first = notes->items[first].next_namesake;
        shapes[index].first_note = (uint32_t)first;
        for (size_t i = 0; i < shapes[index].count; i++)
            shapes[first].types[i] = merge_types(shapes[first].types[i], shapes[index].types[i]);
    }
    for (size_t index = 0; index < notes->count; index++)
        shapes[index] = shapes[shapes[index].first_note];
}

struct event_format usdt_event_name(const struct usdt_note *note, char system[USDT_SYSTEM_BYTES])
{
    static const struct catalog_event head = {.flags = EVENT_IS_USDT};
    snprintf(system, USDT_SYSTEM_BYTES, USDT_PREFIX "%s", note->provider);
    return (struct event_format){.head = &head, .system = system, .name = note->name};
}

static struct fetch fetch_of_argument(size_t index, enum fetch_style style, size_t size)
{
    return (struct fetch){.value = {.source = FETCH_ARGUMENT, .number = (uint8_t)index},
                          .count.source = FETCH_NOTHING,
                          .style = style,
                          .size = (uint8_t)size};
}

static enum fetch_style style_of(struct usdt_type type)
{
    if (!type.size)
        return FETCH_UNKNOWN;
    if (type.is_real)
        return FETCH_REAL;
    return type.is_signed ? FETCH_SIGNED : FETCH_UNSIGNED;
}

size_t usdt_event_fetches(const struct usdt_note *note, const struct usdt_shape *shape,
                          struct fetch fetches[USDT_MAX_FIELDS])
{
    size_t count = 0;
    for (; count < shape->count; count++)
        fetches[count] =
            fetch_of_argument(count, style_of(shape->types[count]), max_u64(shape->types[count].size, 1));
    for (const struct known_string *known = known_strings;
         known < known_strings + COUNT_OF(known_strings) && count < USDT_MAX_FIELDS; known++) {
        size_t index = known->argument - 1U;
        if (!span_is(span_of(note->provider), known->provider) ||
            !glob_matches(span_of(known->probes), span_of(note->name)) || index >= shape->count ||
            shape->types[index].size != sizeof(char *) || shape->types[index].is_real)
            continue;
        struct fetch *fetch = &fetches[count++];
        *fetch = fetch_of_argument(index, FETCH_STRING, sizeof(char *));
        fetch->name = span_of(known->field);
        fetch->value.step_count = 1;
        fetch->may_be_null = true;
    }
    fetches_lay_out(fetches, count);
    return count;
}

int usdt_event_format(const struct usdt_note *note, const struct usdt_shape *shape,
                      struct format_buffer *buffer, struct event_format *format)
{
    char system[USDT_SYSTEM_BYTES];
    struct event_format name = usdt_event_name(note, system);
    struct fetch fetches[USDT_MAX_FIELDS];
    return fetches_format_event(&name, fetches, usdt_event_fetches(note, shape, fetches), buffer, format);
}
