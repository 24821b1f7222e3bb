#include "views/locations.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

/* A process has an image for each library that it loads, and a damaged trace may have any number of crashes.
 */
#define MOST_CRASHES_LOCATED 256

static char *put_library(char *at, const struct location *location)
{
    if (location->in->head.flags & MODULE_IS_PROGRAM)
        return at;
    return PUT_LITERAL(text_put_escaped(PUT_LITERAL(at, " ["), span_of(location->module)), "]");
}

static char *put_late_name(char *at, const struct code_place *place, const struct location *location,
                           uint64_t options)
{
    at = stpcpy(at, place->name);
    if (options & OPTION_SYM_OFFSET)
        at += sprintf(at, "+0x%x/0x%x", place->offset + location->is_return, place->size);
    return put_library(at, location);
}

char *put_location_name(char *at, struct symbols *symbols, const struct location *location, uint64_t options)
{
    const struct code_place *late =
        UNLIKELY(location->in && !location->has_name) ? late_name_of(symbols, location) : NULL;
    if (late) {
        at = put_late_name(at, late, location, options);
    } else if (location->function) {
        const struct label *label = symbols_label(symbols, location->function);
        at = put_bytes(at, label->text, label->name_length);
        if (options & OPTION_SYM_OFFSET)
            at += sprintf(at, "+0x%" PRIx64 "/0x%x", location->offset, location->size);
        at = put_bytes(at, label->text + label->name_length, label->length - label->name_length);
    } else if (location->module) {
        AUTO_FREE char *module = text_escape(location->module);
        at += sprintf(at, "%s+0x%" PRIx64, module, location->offset);
    } else {
        at += location->address ? sprintf(at, "0x%08" PRIx64, location->address) : sprintf(at, "<unknown>");
    }
    return options & OPTION_SYM_ADDR ? at + sprintf(at, " <%016" PRIx64 ">", location->address) : at;
}

char *put_source(char *at, struct source source)
{
    return put_number(PUT_LITERAL(text_put_escaped(at, source.short_path), ":"), source.line, 0);
}

static char *put_line_of(char *at, struct symbols *symbols, const struct location *location)
{
    struct source source = source_of_location(symbols, location);
    return source.path.length ? PUT_LITERAL(put_source(PUT_LITERAL(at, " ("), source), ")") : at;
}

char *put_location(char *at, struct symbols *symbols, const struct location *location, uint64_t options)
{
    at = put_location_name(at, symbols, location, options);
    return UNLIKELY(symbols->shows_lines) ? put_line_of(at, symbols, location) : at;
}

struct location locate_builtin_code(const struct symbols *symbols, const struct event *event,
                                    uint64_t address)
{
    const struct event_format *format = &symbols_event(symbols, event->function)->format;
    if (event_is(format, BUILTIN_PAGE_FAULT))
        return symbols_locate_code(symbols, event->task->image, address);
    if (!event_is(format, BUILTIN_SIGNAL_DELIVER))
        return symbols_locate_caller(symbols, event->task->image, address);
    struct location location = symbols_locate_code(symbols, event->task->image, address);
    location.is_start = true;
    return location;
}

/* Whether the recorder's text is of this location: "NAME+0xOFFSET", or "MODULE+0xADDRESS" if it had no name.
 */
static bool is_described(const struct location *location, const char *text, bool *is_named)
{
    AUTO_FREE char *unnamed =
        string_format("%s+0x%" PRIx64, location->module, location->linked + location->is_return);
    *is_named = strcmp(text, unnamed) != 0;
    AUTO_FREE char *offset = string_format("+0x%" PRIx64, location->offset);
    const char *found = location->has_name ? strstr(text, offset) : NULL;
    return !*is_named || (found && (!found[strlen(offset)] || found[strlen(offset)] == ' '));
}

char *crash_place_text(struct symbols *symbols, const struct crash *crash)
{
    const struct catalog_crash *head = &crash->head;
    bool has_place = head->cause != CRASH_UNKNOWN && crash - symbols->crashes.items < MOST_CRASHES_LOCATED;
    /* A crash does not say which image its process had. */
    for (size_t i = 0; has_place && i < symbols->image_places.capacity; i++) {
        uint32_t image = symbols->image_places.cells[i].id;
        struct location location = head->cause == CRASH_SENT
                                       ? symbols_locate_caller(symbols, image, head->code)
                                       : symbols_locate_code(symbols, image, head->code);
        bool is_named;
        if (!location.in || !is_described(&location, crash->text, &is_named))
            continue;
        AUTO_FREE char *text = allocate_zeroed(LOCATION_MAX_BYTES, 1);
        char *at = text + sprintf(text, "%.5000s", crash->text);
        const struct code_place *late = is_named ? NULL : late_name_of(symbols, &location);
        if (late)
            at = put_library(text + sprintf(text, "%s+0x%x", late->name, late->offset + location.is_return),
                             &location);
        *(symbols->shows_lines ? put_line_of(at, symbols, &location) : at) = '\0';
        return string_copy(text);
    }
    return string_copy(crash->text);
}

bool location_is_generated(struct symbols *symbols, const struct location *location)
{
    const struct label *label = symbols_label(symbols, location->function);
    return span_starts_with(span_of(label->text), "ftrail_") || strstr(label->text, "::ftrail_");
}

void locate_stack(struct symbols *symbols, const struct event *event, struct stack_locations *stack)
{
    struct cursor fields =
        cursor_over(event->record.bytes + FTRAIL_COMMON_BYTES, event->record.size - FTRAIL_COMMON_BYTES);
    uint32_t function = cursor_u32(&fields);
    uint32_t flags = cursor_u32(&fields);
    stack->is_cut = flags & UINT16_MAX;
    stack->is_users = flags >> 16;
    stack->count = 0;
    if (function)
        stack->items[stack->count++] = symbols_locate_function(symbols, event->task->image, function);
    for (uint64_t address;
         stack->count < COUNT_OF(stack->items) && cursor_read(&fields, sizeof address, &address);) {
        stack->items[stack->count] = symbols_locate_caller(symbols, event->task->image, address);
        stack->count += stack->count || !location_is_generated(symbols, &stack->items[0]);
    }
}

struct image_namer {
    struct code_namer namer;
    struct symbols *symbols;
    const struct event *event;
    bool is_builtin;
    char *text;
};

static const char *name_location(const struct image_namer *namer, struct location location, bool with_offset)
{
    if (!location.module)
        return NULL;
    *put_location(namer->text, namer->symbols, &location, with_offset ? OPTION_SYM_OFFSET : 0) = '\0';
    return namer->text;
}

static const char *name_code(const struct code_namer *namer, uint64_t address, bool with_offset)
{
    const struct image_namer *image_namer = (const struct image_namer *)namer;
    struct location location =
        image_namer->is_builtin
            ? locate_builtin_code(image_namer->symbols, image_namer->event, address)
            : symbols_locate_code(image_namer->symbols, image_namer->event->task->image, address);
    return name_location(image_namer, location, with_offset);
}

static const char *name_caller(const struct code_namer *namer, uint64_t return_address)
{
    const struct image_namer *image_namer = (const struct image_namer *)namer;
    return name_location(
        image_namer,
        symbols_locate_caller(image_namer->symbols, image_namer->event->task->image, return_address), true);
}

struct span located_event_text(struct symbols *symbols, struct event_type *type, const struct event *event,
                               char text[EVENT_TEXT_MAX_BYTES])
{
    char name[LOCATION_MAX_BYTES];
    struct image_namer namer = {
        {name_code, name_caller}, symbols, event, type->format.head->flags & EVENT_IS_BUILTIN, name};
    return event_text(type, event->record, &namer.namer, text);
}

struct span located_stack_text(struct symbols *symbols, const struct catalog_field *field,
                               const struct event *event, char text[EVENT_TEXT_MAX_BYTES])
{
    char name[LOCATION_MAX_BYTES];
    struct image_namer namer = {{name_code, name_caller}, symbols, event, false, name};
    return stack_field_text(field, event->record, &namer.namer, text);
}
