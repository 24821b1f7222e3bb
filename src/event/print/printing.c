#include "event/print/printing.h"

#include "event/conversion.h"
#include "event/print/stale.h"
#include "event/probe/format.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct line {
    char *text;
    size_t length; /* EVENT_TEXT_MAX_BYTES or more if the text was cut */
    const struct code_namer *namer;
};

static PRINTF_LIKE(2, 3) void add(struct line *line, const char *format, ...)
{
    size_t at = min_u64(line->length, EVENT_TEXT_MAX_BYTES - 1);
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line->text + at, EVENT_TEXT_MAX_BYTES - at, format, arguments);
    va_end(arguments);
    line->length += length > 0 ? (size_t)length : 0;
}

static void add_plain(struct line *line, struct span text)
{
    size_t at = min_u64(line->length, EVENT_TEXT_MAX_BYTES);
    memcpy(line->text + at, text.start, min_u64(text.length, EVENT_TEXT_MAX_BYTES - at));
    line->length += text.length;
}

/* The type that printf expects for the conversion. */
static struct scalar_type argument_type(const struct conversion *conversion)
{
    switch (conversion->type) {
    case CONVERTS_REAL:
        return (struct scalar_type){FTRAIL_KIND_REAL, sizeof(double)};
    case CONVERTS_SIGNED:
        return (struct scalar_type){FTRAIL_KIND_SIGNED, conversion->size};
    case CONVERTS_POINTER:
    case CONVERTS_STRING:
        return (struct scalar_type){FTRAIL_KIND_UNSIGNED, sizeof(uint64_t)};
    default:
        return (struct scalar_type){FTRAIL_KIND_UNSIGNED, conversion->size};
    }
}

/* The kernel starts a line for each frame. Here a record's text is always one line. */
static void add_stack(struct line *line, struct value stack)
{
    add(line, "STACK:");
    for (size_t item = 0; item < stack.bytes.length / stack.type.size; item++) {
        uint64_t address = value_item(stack, item).bits;
        const char *name = line->namer ? line->namer->name_caller(line->namer, address) : NULL;
        if (name)
            add(line, " => %s", name);
        else
            add(line, " => 0x%" PRIx64, address);
    }
}

/* The format comes from a file, so printf only ever sees a conversion that is rebuilt here. */
static void add_converted(struct line *line, const struct conversion *conversion, struct value value)
{
    char spec[16] = "%";
    char *end = spec + 1;
    for (const char *flag = "-+ #0"; *flag; flag++)
        if (span_find(conversion->flags, *flag) < conversion->flags.length)
            *end++ = *flag;
    int width = conversion->width;
    int precision = conversion->precision;
    bool is_real = conversion->type == CONVERTS_REAL;
    struct value number = value_as(value, argument_type(conversion));
    width = strchr(spec, '-') && width > 0 ? -width : width;
    if (conversion->type == CONVERTS_STRING && value.is_array && value.type.size == sizeof(uint64_t)) {
        add_stack(line, value);
    } else if (conversion->type == CONVERTS_STRING && value.is_array) {
        add(line, "%*.*s", width, (int)min_u64(value.bytes.length, (unsigned)precision), value.bytes.start);
    } else if (is_real && value.is_array && value.type.size == 1) {
        /* A probe gives the word "(fault)" in place of a real that it could not read. */
        add(line, "%*.*s", width, (int)value.bytes.length, value.bytes.start);
    } else if (!number.type.kind) {
        add(line, "%*s", width, "?");
    } else if (conversion->type >= CONVERTS_POINTER) {
        char last = conversion->whole.start[conversion->whole.length - 1];
        const char *name = conversion->letter == 'p' && last != 'p' && line->namer
                               ? line->namer->name(line->namer, number.bits, last == 'S')
                               : NULL;
        if (name)
            add(line, "%*s", width, name);
        else if (conversion->letter != 'n')
            add(line, "%*p", width, (void *)number.bits);
    } else if (conversion->type == CONVERTS_CHARACTER) {
        add(line, "%*c", width, (int)number.bits);
    } else {
        stpcpy(end, is_real ? "*.*" : "*.*l")[0] = conversion->letter;
        if (is_real)
            add(line, spec, width, precision, number.real);
        else
            add(line, spec, width, precision, number.bits);
    }
}

static int clamp_star(int number)
{
    if (number > CONVERSION_NUMBER_MAX)
        return CONVERSION_NUMBER_MAX;
    return number < -CONVERSION_NUMBER_MAX ? -CONVERSION_NUMBER_MAX : number;
}

static struct value next_argument(struct evaluation *evaluation, size_t *next)
{
    const struct print_format *print = evaluation->print;
    return evaluate(evaluation, *next < print->arguments.count ? print->arguments.items[(*next)++] : NO_NODE);
}

/* A series of conversions in a print format. */
struct conversions {
    const char *start;
    const char *end; /* NULL for all up to the end of the format, and the text after them */
    size_t first_argument;
};

static void add_formatted(struct line *line, const struct print_format *print, struct conversions part,
                          struct event_record record)
{
    struct evaluation evaluation;
    evaluation.print = print;
    evaluation.record = record;
    size_t next = part.first_argument;
    struct conversion conversion;
    for (const char *rest = part.start; rest != part.end;) {
        bool has_more = conversion_next(&rest, &conversion);
        add_plain(line, conversion.before);
        if (!has_more)
            return;
        if (conversion.type == CONVERTS_NOTHING) {
            add_plain(line, conversion.letter == '%' ? span_of("%") : conversion.whole);
            continue;
        }
        evaluation.used = 0;
        if (conversion.width == NUMBER_ABSENT)
            conversion.width = 0;
        else if (conversion.width == NUMBER_IS_ARGUMENT)
            conversion.width = clamp_star((int)next_argument(&evaluation, &next).bits);
        if (conversion.precision == NUMBER_IS_ARGUMENT)
            conversion.precision = clamp_star((int)next_argument(&evaluation, &next).bits);
        add_converted(line, &conversion, next_argument(&evaluation, &next));
    }
}

static void add_number(struct line *line, struct value value)
{
    if (value.type.kind == FTRAIL_KIND_REAL)
        add(line, "%.*g", value.type.size == sizeof(float) ? 7 : 15, value.real);
    else if (value.type.kind == FTRAIL_KIND_NONE)
        add(line, "?");
    else if (value.type.kind == FTRAIL_KIND_SIGNED)
        add(line, "%" PRId64, (int64_t)value.bits);
    else if (value.type.kind == FTRAIL_KIND_POINTER)
        add(line, "0x%" PRIx64, value.bits);
    else
        add(line, "%" PRIu64, value.bits);
}

static void add_field(struct line *line, const struct event_format *format, const struct catalog_field *field,
                      struct event_record record)
{
    struct value value = value_of_field(record, field);
    if (!value.is_array) {
        add_number(line, value);
    } else if (field_is_text(field) && strstr(format->strings + field->type, "char") &&
               !strstr(format->strings + field->type, "signed")) {
        add(line, "%.*s", (int)value.bytes.length, value.bytes.start);
    } else {
        add(line, "{");
        for (size_t item = 0; item < value.bytes.length / value.type.size; item++) {
            add(line, "%s", item ? "," : "");
            add_number(line, value_item(value, item));
        }
        add(line, "}");
    }
}

static void add_fields(struct line *line, const struct event_format *format, struct event_record record)
{
    for (size_t i = 0; i < format->head->field_count; i++) {
        add(line, "%s%s=", i ? " " : "", format->strings + format->fields[i].name);
        add_field(line, format, &format->fields[i], record);
    }
}

struct span field_text(const struct event_format *format, const struct catalog_field *field,
                       struct event_record record, char text[EVENT_TEXT_MAX_BYTES])
{
    struct line line = {text, 0, NULL};
    add_field(&line, format, field, record);
    return (struct span){text, min_u64(line.length, EVENT_TEXT_MAX_BYTES - 1)};
}

struct span stack_field_text(const struct catalog_field *field, struct event_record record,
                             const struct code_namer *namer, char text[EVENT_TEXT_MAX_BYTES])
{
    struct line line = {text, 0, namer};
    add_stack(&line, value_of_field(record, field));
    return (struct span){text, min_u64(line.length, EVENT_TEXT_MAX_BYTES - 1)};
}

static const struct print_format *print_format_of(struct event_type *type)
{
    if (!type->print)
        print_format_init(type->print = allocate_zeroed(1, sizeof *type->print), &type->format);
    return type->print;
}

struct span event_text(struct event_type *type, struct event_record record, const struct code_namer *namer,
                       char text[EVENT_TEXT_MAX_BYTES])
{
    const struct print_format *print = print_format_of(type);
    struct line line = {text, 0, namer};
    if (print->text)
        add_formatted(&line, print, (struct conversions){.start = print->text}, record);
    else
        add_fields(&line, &type->format, record);
    if (line.length >= EVENT_TEXT_MAX_BYTES)
        return span_between(text, stpcpy(text + EVENT_TEXT_MAX_BYTES - sizeof "...", "..."));
    if (type->format.head->flags & EVENT_IS_PROBE)
        line.length = stale_mark_correct(&type->format, record, text, line.length);
    return (struct span){text, line.length - (line.length && text[line.length - 1] == '\n')};
}

/*
 * event/probe/format.c prints a fetch with conversions that have no text between them, and whose arguments
 * use its field and the mask of faults.
 */
struct fetched_field {
    struct conversions conversions; /* zeroed if the field is not printed so */
    bool is_hexadecimal;
};

/* An argument's nodes lie after those of the one before it. */
static void note_fetched(struct event_type *type, struct fetched_field fetched, size_t end_argument)
{
    const struct print_format *print = type->print;
    size_t first = fetched.conversions.first_argument;
    if (first >= end_argument || end_argument > print->arguments.count)
        return;
    const struct catalog_field *value = NULL;
    bool tests_faults = false;
    for (size_t i = first ? print->arguments.items[first - 1] + 1 : 0;
         i <= print->arguments.items[end_argument - 1]; i++) {
        const struct catalog_field *field = print->nodes.items[i].field;
        if (field && strstr(type->format.strings + field->name, PROBE_FAULTS_FIELD))
            tests_faults = true;
        else if (field)
            value = field;
    }
    if (value && tests_faults)
        type->fetched[value - type->format.fields] = fetched;
}

static const struct fetched_field *find_fetched(struct event_type *type, const struct catalog_field *field)
{
    if (type->fetched)
        return &type->fetched[field - type->format.fields];
    type->fetched = allocate_zeroed(type->format.head->field_count, sizeof *type->fetched);
    struct fetched_field fetched = {0};
    size_t next = 0;
    struct conversion conversion;
    for (const char *rest = print_format_of(type)->text; rest && conversion_next(&rest, &conversion);) {
        if (conversion.before.length || !fetched.conversions.start) {
            note_fetched(type, fetched, next);
            fetched = (struct fetched_field){.conversions = {conversion.whole.start, NULL, next}};
        }
        fetched.conversions.end = rest;
        fetched.is_hexadecimal = conversion.letter == 'x' || conversion.letter == 'p';
        if (conversion.type != CONVERTS_NOTHING)
            next +=
                1U + (conversion.width == NUMBER_IS_ARGUMENT) + (conversion.precision == NUMBER_IS_ARGUMENT);
    }
    note_fetched(type, fetched, next);
    return &type->fetched[field - type->format.fields];
}

struct span fetched_field_text(struct event_type *type, const struct catalog_field *field,
                               struct event_record record, const struct code_namer *namer,
                               char text[EVENT_TEXT_MAX_BYTES])
{
    struct conversions conversions = find_fetched(type, field)->conversions;
    if (!conversions.start)
        return (struct span){0};
    struct line line = {text, 0, namer};
    add_formatted(&line, type->print, conversions, record);
    return (struct span){text, min_u64(line.length, EVENT_TEXT_MAX_BYTES - 1)};
}

bool fetched_field_is_hexadecimal(struct event_type *type, const struct catalog_field *field)
{
    return find_fetched(type, field)->is_hexadecimal;
}

void event_type_deinit(struct event_type *type)
{
    if (type->print)
        print_format_deinit(type->print);
    free(type->print);
    free(type->fetched);
    free(type->label);
}
