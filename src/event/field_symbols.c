#include "event/field_symbols.h"

#include <string.h>

#define SYMBOLIC_CALL "__print_symbolic(REC->"

/* The text that follows the field in the call; empty if there is no such call. */
static struct span symbols_of(const struct event_format *format, const struct catalog_field *field)
{
    if (field_is_boolean(format, field))
        return span_of(", {0, \"false\"}, {1, \"true\"}");
    const char *name = format->strings + field->name;
    bool may_have =
        (format->head->flags & (EVENT_IS_PROBE | EVENT_IS_SPAN)) && field->shape == FTRAIL_SHAPE_SINGLE;
    for (struct span rest = span_of(may_have ? format->print : ""); rest.length; rest = span_after(rest, 1)) {
        if (*rest.start != '_' || !span_starts_with(rest, SYMBOLIC_CALL))
            continue;
        struct span inside = span_after(rest, strlen(SYMBOLIC_CALL));
        size_t length = span_find(inside, ',');
        if (span_is((struct span){inside.start, length}, name))
            return span_after(inside, length);
    }
    return span_of("");
}

static struct span take_between(struct span *rest, const char *before, char after)
{
    *rest = span_after(*rest, span_starts_with(*rest, before) ? strlen(before) : rest->length);
    struct span taken = {rest->start, span_find(*rest, after)};
    *rest = span_after(*rest, min_u64(taken.length + 1, rest->length));
    return taken;
}

static bool take_symbol(struct span *rest, struct span *number, struct span *name)
{
    *number = take_between(rest, ", {", ',');
    *name = take_between(rest, " \"", '"');
    *rest = span_after(*rest, rest->length > 0);
    return number->length && name->length;
}

bool field_has_symbols(const struct event_format *format, const struct catalog_field *field)
{
    return symbols_of(format, field).length;
}

struct span field_symbol_number(const struct event_format *format, const struct catalog_field *field,
                                struct span name)
{
    struct span number;
    struct span other;
    for (struct span rest = symbols_of(format, field); take_symbol(&rest, &number, &other);)
        if (spans_equal(name, other))
            return number;
    return span_of("");
}

/* The format has them in decimal. */
static uint64_t value_of(struct span number)
{
    bool is_negative = span_starts_with(number, "-");
    uint64_t value = 0;
    for (size_t at = is_negative; at < number.length; at++)
        value = value * 10 + digit_value(number.start[at]);
    return is_negative ? -value : value;
}

struct span field_symbol_name(const struct event_format *format, const struct catalog_field *field,
                              uint64_t value)
{
    struct span number;
    struct span name;
    for (struct span rest = symbols_of(format, field); take_symbol(&rest, &number, &name);)
        if (value_of(number) == value)
            return name;
    return span_of("");
}
