/*
 * A probe's record belongs to the call of its function within whose time it lies. Going by time, and not by
 * the calls that are open, also works under a threshold, where a trace has no entries.
 */
#include "read/call_fields.h"
#include "event/span/format.h"

#include "base/id_map.h"
#include "base/text.h"
#include "read/call_values.h"
#include "read/record_fields.h"

#include <ctype.h>
#include <string.h>

/* How many records of one function wait on one stack. Only deep recursion, or a threshold, leaves many. */
#define WAITING_LIMIT 2048

struct kept_probe {
    const struct event_format *format;
    uint64_t time;
    bool is_return;
    struct event_record record;
    _Alignas(uint64_t) uint8_t bytes[];
};

struct probed_function {
    ARRAY(struct kept_probe *) waiting; /* the oldest first */
    uint64_t dropped_until;             /* the time of the last record that made room for others */
};

struct probed_stack {
    struct id_map places; /* from a function to an index into `functions` */
    ARRAY(struct probed_function) functions;
};

static void forget_stack(struct probed_stack *stack)
{
    for (size_t i = 0; i < stack->functions.count; i++) {
        struct probed_function *function = &stack->functions.items[i];
        while (function->waiting.count)
            free(function->waiting.items[--function->waiting.count]);
        free(function->waiting.items);
    }
    free(stack->functions.items);
    id_map_deinit(&stack->places);
    *stack = (struct probed_stack){0};
}

static void forget_call(struct call_fields *fields)
{
    while (fields->of_call.count)
        free(fields->of_call.items[--fields->of_call.count]);
}

void call_fields_deinit(struct call_fields *fields)
{
    forget_call(fields);
    free(fields->of_call.items);
    for (size_t i = 0; i < fields->stacks.capacity; i++)
        forget_stack(&fields->stacks.items[i]);
    free(fields->stacks.items);
}

static void drop_older_half(struct probed_function *function)
{
    struct kept_probe **items = function->waiting.items;
    function->waiting.count = WAITING_LIMIT / 2;
    function->dropped_until = items[WAITING_LIMIT / 2 - 1]->time;
    for (size_t i = 0; i < WAITING_LIMIT / 2; i++) {
        free(items[i]);
        items[i] = items[WAITING_LIMIT / 2 + i];
    }
}

static void keep_probe(struct call_fields *fields, const struct event *event)
{
    const struct event_type *type = symbols_event(fields->symbols, event->function);
    if (!type || !(type->format.head->flags & EVENT_IS_PROBE))
        return;
    const struct catalog_field *returned = event_format_field(&type->format, span_of("__probe_func"));
    const struct catalog_field *address =
        returned ? returned : event_format_field(&type->format, span_of("__probe_ip"));
    uint32_t id = address ? symbols_locate_code(fields->symbols, event->task->image,
                                                value_of_field(event->record, address).bits)
                                .function
                          : 0;
    if (!id)
        return;
    struct probed_stack *stack = ARRAY_AT(fields->stacks, event->task->index);
    if (!id_map_find(&stack->places, id)) {
        id_map_add(&stack->places, id, (uint32_t)stack->functions.count);
        ARRAY_PUSH(stack->functions, (struct probed_function){0});
    }
    struct probed_function *function = &stack->functions.items[id_map_find(&stack->places, id)->value];
    if (function->waiting.count == WAITING_LIMIT)
        drop_older_half(function);
    struct kept_probe *kept = allocate_zeroed(1, sizeof *kept + event->record.size);
    *kept = (struct kept_probe){&type->format, event->time, returned != NULL, event->record};
    record_copy(event->record, kept->bytes, event->record.size);
    kept->record.bytes = kept->bytes;
    ARRAY_PUSH(function->waiting, kept);
}

/* Of several records of one probe, the first at an entry and the last at a return are the outermost call's.
 */
static void give_to_call(struct call_fields *fields, struct kept_probe *kept)
{
    for (size_t i = 0; i < fields->of_call.count; i++) {
        struct kept_probe **other = &fields->of_call.items[i];
        if ((*other)->format != kept->format)
            continue;
        free(kept->is_return ? *other : kept);
        *other = kept->is_return ? kept : *other;
        return;
    }
    ARRAY_PUSH(fields->of_call, kept);
}

static void end_call(struct call_fields *fields, const struct event *event)
{
    struct probed_stack *stack = ARRAY_AT(fields->stacks, event->task->index);
    const struct id_map_cell *place = id_map_find(&stack->places, event->function);
    if (!place)
        return;
    struct probed_function *function = &stack->functions.items[place->value];
    uint64_t start = excess_over(event_end(event), event->duration);
    size_t first = function->waiting.count;
    while (first && function->waiting.items[first - 1]->time >= start)
        first--;
    /* Where records are missing, those that are left may be of another call. */
    bool is_whole = !(event->flags & EVENT_EXIT_UNSEEN) && !(event->reasons & REASON_LOST);
    for (size_t i = first; i < function->waiting.count; i++) {
        struct kept_probe *kept = function->waiting.items[i];
        if (is_whole && (kept->is_return || function->dropped_until < start))
            give_to_call(fields, kept);
        else
            free(kept);
    }
    function->waiting.count = first;
}

void call_fields_take(struct call_fields *fields, const struct event *event)
{
    forget_call(fields);
    if (event->kind == EVENT_RECORD)
        keep_probe(fields, event);
    else if ((event->kind == EVENT_EXIT || event->kind == EVENT_CALL) && fields->stacks.capacity)
        end_call(fields, event);
    else if (event->kind == EVENT_THREAD_END && event->task->index < fields->stacks.capacity)
        forget_stack(&fields->stacks.items[event->task->index]);
}

static bool is_of_probe_itself(struct span name)
{
    return memmem(name.start, name.length, "__probe_", strlen("__probe_"));
}

static void visit_record(const struct event_format *format, struct event_record record, field_callback *visit,
                         void *context)
{
    for (size_t i = 0; i < format->head->field_count; i++)
        if (!is_of_probe_itself(span_of(format->strings + format->fields[i].name)))
            record_visit_field(format, &format->fields[i], record, visit, context);
}

void call_fields_visit(const struct call_fields *fields, const struct event *event, field_callback *visit,
                       void *context)
{
    if (event->kind == EVENT_RECORD) {
        const struct event_type *type = symbols_event(fields->symbols, event->function);
        if (type && (type->format.head->flags & EVENT_IS_SPAN))
            visit_record(&type->format, event->record, visit, context);
        return;
    }
    struct call_values values = call_values_of(event);
    call_visit_arguments(fields->symbols, &values, visit, context);
    for (size_t i = 0; i < fields->of_call.count; i++)
        visit_record(fields->of_call.items[i]->format, fields->of_call.items[i]->record, visit, context);
    call_visit_result(fields->symbols, &values, visit, context);
}

/* A text needs no quotes if it is one word, as an enumerator is. */
static void add_to_text(void *context, const struct field_value *field)
{
    char **text = context;
    AUTO_FREE char *before = *text;
    AUTO_FREE char *name = text_escape(field->name);
    AUTO_FREE char *value = field_value_text(field);
    bool is_word = isalpha((unsigned char)*value);
    for (const char *at = value; *at; at++)
        is_word &= isalnum((unsigned char)*at) || *at == '_';
    const char *quote = field->kind == FIELD_TEXT && !is_word ? "\"" : "";
    *text =
        string_format("%s%s%s=%s%s%s", before ? before : "", before ? " " : "", name, quote, value, quote);
}

static struct span bytes_of(struct event_record record, const struct catalog_field *field)
{
    return record_field(record, field->offset, field->size, field->shape == FTRAIL_SHAPE_DYNAMIC);
}

/* Leaves out the span's own fields, and each of the start's that only repeats the end's of that name. */
static void add_span_to_text(const struct event_format *format, struct event_record record, char **text)
{
    for (size_t i = SPAN_RECORD_FIELDS; i < format->head->field_count; i++) {
        const struct catalog_field *field = &format->fields[i];
        struct span name = span_of(format->strings + field->name);
        const struct catalog_field *twin =
            span_starts_with(name, "start_") ? event_format_field(format, span_after(name, strlen("start_")))
                                             : NULL;
        if (!is_of_probe_itself(name) &&
            !(twin && spans_equal(bytes_of(record, field), bytes_of(record, twin))))
            record_visit_field(format, field, record, add_to_text, text);
    }
}

char *call_fields_text(const struct call_fields *fields, const struct event *event)
{
    char *text = NULL;
    const struct event_type *type =
        event->kind == EVENT_RECORD ? symbols_event(fields->symbols, event->function) : NULL;
    if (type && (type->format.head->flags & EVENT_IS_SPAN))
        add_span_to_text(&type->format, event->record, &text);
    else
        call_fields_visit(fields, event, add_to_text, &text);
    return text;
}

bool symbols_have_probes(const struct symbols *symbols)
{
    for (size_t i = 0; i < symbols->events.count; i++)
        if (symbols->events.items[i].format.head->flags & EVENT_IS_PROBE)
            return true;
    return false;
}
