#include "views/locations.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

char *put_location(char *at, struct symbols *symbols, const struct location *location, uint32_t options)
{
    if (location->function) {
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

static bool is_generated(struct symbols *symbols, const struct location *location)
{
    const struct label *label = symbols_label(symbols, location->function);
    return span_starts_with(span_of(label->text), "ftrail_") || strstr(label->text, "::ftrail_");
}

void locate_stack(struct symbols *symbols, const struct event *event, struct stack_locations *stack)
{
    struct cursor fields =
        cursor_over(event->record.bytes + FTRAIL_COMMON_BYTES, event->record.size - FTRAIL_COMMON_BYTES);
    uint32_t function = cursor_u32(&fields);
    stack->is_cut = cursor_u32(&fields);
    stack->count = 0;
    if (function)
        stack->items[stack->count++] = symbols_locate_function(symbols, event->task->image, function);
    for (uint64_t address;
         stack->count < COUNT_OF(stack->items) && cursor_read(&fields, sizeof address, &address);) {
        stack->items[stack->count] = symbols_locate_caller(symbols, event->task->image, address);
        stack->count += stack->count || !is_generated(symbols, &stack->items[0]);
    }
}

struct image_namer {
    struct code_namer namer;
    struct symbols *symbols;
    uint32_t image;
    char *text;
};

static const char *name_code(const struct code_namer *namer, uint64_t address, bool with_offset)
{
    const struct image_namer *image_namer = (const struct image_namer *)namer;
    struct location location = symbols_locate_code(image_namer->symbols, image_namer->image, address);
    if (!location.module)
        return NULL;
    *put_location(image_namer->text, image_namer->symbols, &location, with_offset ? OPTION_SYM_OFFSET : 0) =
        '\0';
    return image_namer->text;
}

struct span located_event_text(struct symbols *symbols, struct event_type *type, const struct event *event,
                               char text[EVENT_TEXT_MAX_BYTES])
{
    char name[LOCATION_MAX_BYTES];
    return event_text(type, event->record,
                      &(struct image_namer){{name_code}, symbols, event->task->image, name}.namer, text);
}
