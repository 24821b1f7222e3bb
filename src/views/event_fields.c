#include "views/event_fields.h"

#include "event/print/stale.h"
#include "read/caveats.h"
#include "read/record_fields.h"
#include "views/locations.h"

#include <inttypes.h>
#include <stdio.h>

struct field_visitor {
    void (*visit)(void *context, const struct field_value *field);
    void *context;
    char text[2 * LOCATION_MAX_BYTES];
};

struct event_title event_title(const struct symbols *symbols, uint32_t id)
{
    const struct event_type *type = symbols_event(symbols, id);
    if (type)
        return (struct event_title){type->format.system, type->format.name};
    if (id == EVENT_ID_STACK)
        return (struct event_title){"ftrace", "stack"};
    return (struct event_title){"ftrace", id == EVENT_ID_HWLAT ? "hwlat" : "unknown"};
}

static void visit_text(struct field_visitor *visitor, const char *name, struct span text)
{
    text.length = min_u64(text.length, EVENT_TEXT_MAX_BYTES);
    visitor->visit(visitor->context, &(struct field_value){name, FIELD_TEXT, .text = text});
}

static void visit_stack(struct field_visitor *visitor, struct symbols *symbols, const struct event *event)
{
    struct stack_locations stack;
    locate_stack(symbols, event, &stack);
    char *at = visitor->text;
    for (size_t i = 0; i < stack.count && at - visitor->text < (ptrdiff_t)EVENT_TEXT_MAX_BYTES; i++)
        at = put_location(i ? PUT_LITERAL(at, " <- ") : at, symbols, &stack.items[i], 0);
    visit_text(visitor, "stack", span_between(visitor->text, at));
}

static void visit_hwlat(struct field_visitor *visitor, const struct event *event)
{
    struct hwlat_payload sample = event_hwlat(event);
    const struct field_value fields[] = {
        {"inner_us", FIELD_UNSIGNED, .bits = sample.inner_us},
        {"outer_us", FIELD_UNSIGNED, .bits = sample.outer_us},
        {"count", FIELD_UNSIGNED, .bits = sample.count},
        {"steal_us", FIELD_UNSIGNED, .bits = sample.steal_us},
        {"smi_count", FIELD_UNSIGNED, .bits = sample.smi_count},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        visitor->visit(visitor->context, &fields[i]);
}

static void visit_field(struct field_visitor *visitor, struct symbols *symbols, const struct event *event,
                        struct event_type *type, const struct catalog_field *field)
{
    const struct event_format *format = &type->format;
    const char *name = format->strings + field->name;
    if (field_is_stack(format, field)) {
        visit_text(visitor, name, located_stack_text(symbols, field, event, visitor->text));
    } else if ((format->head->flags & EVENT_IS_BUILTIN) &&
               (strcmp(name, "call_site") == 0 || strcmp(name, "sa_handler") == 0 ||
                strcmp(name, "ip") == 0)) {
        struct location location =
            locate_builtin_code(symbols, event, value_of_field(event->record, field).bits);
        visit_text(visitor, name,
                   span_between(visitor->text, put_location(visitor->text, symbols, &location,
                                                            *name != 's' ? OPTION_SYM_OFFSET : 0)));
    } else {
        record_visit_field(type, field, event->record, visitor->visit, visitor->context);
    }
}

void event_visit_fields(struct symbols *symbols, const struct event *event, bool with_text,
                        void (*visit)(void *context, const struct field_value *field), void *context)
{
    struct field_visitor visitor;
    visitor.visit = visit;
    visitor.context = context;
    struct event_type *type = symbols_event(symbols, event->function);
    if (event->function == EVENT_ID_STACK)
        visit_stack(&visitor, symbols, event);
    else if (event->function == EVENT_ID_HWLAT)
        visit_hwlat(&visitor, event);
    if (!type)
        return;
    const struct event_format *format = &type->format;
    bool is_text =
        event_is_printk(format) || (format->head->field_count == 1 && strcmp(format->system, "kernel") == 0);
    for (size_t i = 0; !is_text && i < format->head->field_count; i++) {
        const struct catalog_field *field = &format->fields[i];
        /* A span leaves out what its probes say of themselves. */
        if ((format->head->flags & EVENT_IS_SPAN) && strstr(format->strings + field->name, "__probe_"))
            continue;
        if (strcmp(format->strings + field->name, KERNEL_TEXT_FIELD) == 0)
            with_text = true;
        else
            visit_field(&visitor, symbols, event, type, field);
    }
    AUTO_FREE char *marked = probe_stale_fields(format);
    char room[STALE_NAMES_BYTES];
    struct span stale = stale_fields_of_record(format, span_of(marked ? marked : ""), event->record, room);
    if (stale.length)
        visit_text(&visitor, "may_be_stale", stale);
    if (is_text || (with_text && !event_format_field(format, span_of("text"))))
        visit_text(&visitor, "text", located_event_text(symbols, type, event, visitor.text));
}
