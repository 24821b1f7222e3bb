/*
 * A probe's record belongs to the call of its function within whose time it lies. Going by time, and not by
 * the calls that are open, also works under a threshold, where a trace has no entries.
 */
#include "read/call_fields.h"

#include "base/id_map.h"
#include "base/text.h"
#include "event/probe/definition.h"
#include "event/span/format.h"
#include "read/call_values.h"
#include "read/record_fields.h"

#include <inttypes.h>
#include <string.h>

/* How many records of one function wait on one stack. Only deep recursion, or a threshold, leaves many. */
#define WAITING_LIMIT 2048

/* The record of a probe, or of a span. */
struct kept_probe {
    struct event_type *type;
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

static struct kept_probe *copy_probe(const struct kept_probe *probe)
{
    struct kept_probe *kept = allocate_zeroed(1, sizeof *kept + probe->record.size);
    *kept = *probe;
    record_copy(probe->record, kept->bytes, probe->record.size);
    kept->record.bytes = kept->bytes;
    return kept;
}

static void keep_probe(struct call_fields *fields, const struct event *event)
{
    struct event_type *type = symbols_event(fields->symbols, event->function);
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
    ARRAY_PUSH(function->waiting,
               copy_probe(&(struct kept_probe){type, event->time, returned != NULL, event->record}));
}

/* Of several records of one probe, the first at an entry and the last at a return are the outermost call's.
 */
static void give_to_call(struct call_fields *fields, struct kept_probe *kept)
{
    for (size_t i = 0; i < fields->of_call.count; i++) {
        struct kept_probe **other = &fields->of_call.items[i];
        if ((*other)->type != kept->type)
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

struct kept_fields {
    uint32_t image;
    struct call_values *values;
    ARRAY(struct kept_probe *) probes;
};

struct field_walk {
    struct symbols *symbols;
    uint32_t image;
    call_field_callback *visit;
    void *context;
};

static void walk_record(const struct field_walk *walk, struct event_type *type, struct event_record record)
{
    const struct event_format *format = &type->format;
    for (const struct catalog_field *field = format->fields;
         field < format->fields + format->head->field_count; field++) {
        const char *name = format->strings + field->name;
        if (!strstr(name, "__probe_"))
            walk->visit(walk->context,
                        &(struct call_field){name, type, field, record, walk->symbols, walk->image});
    }
}

static void walk_call(const struct field_walk *walk, const struct call_values *values,
                      struct kept_probe *const *probes, size_t probe_count)
{
    struct decoded_values decoded;
    if (call_decode_arguments(walk->symbols, values, &decoded))
        walk_record(walk, &decoded.decoder->type, decoded.record);
    for (size_t i = 0; i < probe_count; i++)
        walk_record(walk, probes[i]->type, probes[i]->record);
    if (call_decode_result(walk->symbols, values, &decoded))
        walk_record(walk, &decoded.decoder->type, decoded.record);
}

static struct event_type *span_type_of(const struct symbols *symbols, const struct event *event)
{
    struct event_type *type = event->kind == EVENT_RECORD ? symbols_event(symbols, event->function) : NULL;
    return type && (type->format.head->flags & EVENT_IS_SPAN) ? type : NULL;
}

void call_fields_visit(const struct call_fields *fields, const struct event *event,
                       call_field_callback *visit, void *context)
{
    struct field_walk walk = {fields->symbols, event->task->image, visit, context};
    struct event_type *span = span_type_of(fields->symbols, event);
    struct call_values values = call_values_of(event);
    if (span)
        walk_record(&walk, span, event->record);
    else
        walk_call(&walk, &values, fields->of_call.items, fields->of_call.count);
}

struct field_namer {
    struct code_namer namer;
    const struct call_field *field;
    char **name;
};

static const char *name_code(const struct code_namer *namer, uint64_t address, bool with_offset)
{
    const struct field_namer *own = (const struct field_namer *)namer;
    struct location location = symbols_locate_code(own->field->symbols, own->field->image, address);
    if (!location.function)
        return NULL;
    const struct label *label = symbols_label(own->field->symbols, location.function);
    free(*own->name);
    return *own->name = with_offset
                            ? string_format("%.*s+0x%" PRIx64 "/0x%x%s", (int)label->name_length, label->text,
                                            location.offset, location.size, label->text + label->name_length)
                            : string_copy(label->text);
}

static const char *name_caller(const struct code_namer *namer, uint64_t return_address)
{
    return name_code(namer, return_address, true);
}

char *call_field_text(const struct call_field *field)
{
    AUTO_FREE char *name = NULL;
    struct field_namer namer = {{name_code, name_caller}, field, &name};
    return record_field_text(field->type, field->field, field->record, &namer.namer);
}

struct kept_fields *call_fields_keep(const struct call_fields *fields, const struct event *event)
{
    struct event_type *span = span_type_of(fields->symbols, event);
    if (!span && !fields->of_call.count && !(event->flags & EVENT_HAS_VALUES))
        return NULL;
    struct call_values values = call_values_of(event);
    struct kept_fields *kept = allocate_zeroed(1, sizeof *kept);
    *kept = (struct kept_fields){event->task->image, .values = call_values_copy(&values)};
    if (span)
        ARRAY_PUSH(kept->probes, copy_probe(&(struct kept_probe){span, .record = event->record}));
    for (size_t i = 0; i < fields->of_call.count; i++)
        ARRAY_PUSH(kept->probes, copy_probe(fields->of_call.items[i]));
    return kept;
}

void kept_fields_destroy(struct kept_fields *kept)
{
    if (!kept)
        return;
    while (kept->probes.count)
        free(kept->probes.items[--kept->probes.count]);
    free(kept->probes.items);
    free(kept->values);
    free(kept);
}

static struct span bytes_of(struct event_record record, const struct catalog_field *field)
{
    return record_field(record, field->offset, field->size, field->shape == FTRAIL_SHAPE_DYNAMIC);
}

/* Whether it is one of a span's own fields, or one of its start's that only repeats the end's of that name.
 */
static bool adds_nothing_to_span(const struct call_field *field)
{
    const struct event_format *format = &field->type->format;
    struct span name = span_of(field->name);
    if (!(format->head->flags & EVENT_IS_SPAN))
        return false;
    const struct catalog_field *twin = span_starts_with(name, "start_")
                                           ? event_format_field(format, span_after(name, strlen("start_")))
                                           : NULL;
    return field->field - format->fields < SPAN_RECORD_FIELDS ||
           (twin && spans_equal(bytes_of(field->record, field->field), bytes_of(field->record, twin)));
}

static void visit_unless_repeated(void *context, const struct call_field *field)
{
    const struct field_walk *walk = context;
    if (!adds_nothing_to_span(field))
        walk->visit(walk->context, field);
}

void kept_fields_visit(const struct kept_fields *kept, struct symbols *symbols, call_field_callback *visit,
                       void *context)
{
    struct field_walk inner = {.visit = visit, .context = context};
    if (kept)
        walk_call(&(struct field_walk){symbols, kept->image, visit_unless_repeated, &inner}, kept->values,
                  kept->probes.items, kept->probes.count);
}

/* `*text` may be NULL, and so may `more`. */
static void append(char **text, const char *separator, const char *more)
{
    if (!more)
        return;
    AUTO_FREE char *before = *text;
    *text = string_format("%s%s%s", before ? before : "", before ? separator : "", more);
}

static void add_to_text(void *text, const struct call_field *field)
{
    AUTO_FREE char *name = text_escape(field->name);
    AUTO_FREE char *value = call_field_text(field);
    AUTO_FREE char *both = string_format("%s=%s", name, value);
    append(text, " ", both);
}

static void append_stale(char **names, const char *marked, const struct event_type *type,
                         struct event_record record)
{
    char room[STALE_NAMES_BYTES];
    struct span stale = stale_fields_of_record(&type->format, span_of(marked ? marked : ""), record, room);
    AUTO_FREE char *added = stale.length ? string_format("%.*s", (int)stale.length, stale.start) : NULL;
    append(names, ", ", added);
}

static char *stale_names_of(const struct kept_fields *kept, struct symbols *symbols)
{
    char *names = NULL;
    struct decoded_values decoded;
    if (call_decode_arguments(symbols, kept->values, &decoded))
        append_stale(&names, decoded.decoder->stale_names, &decoded.decoder->type, decoded.record);
    for (size_t i = 0; i < kept->probes.count; i++) {
        const struct kept_probe *probe = kept->probes.items[i];
        AUTO_FREE char *of_probe = probe_stale_fields(&probe->type->format);
        append_stale(&names, of_probe, probe->type, probe->record);
    }
    if (call_decode_result(symbols, kept->values, &decoded))
        append_stale(&names, decoded.decoder->stale_names, &decoded.decoder->type, decoded.record);
    return names;
}

char *kept_fields_text(const struct kept_fields *kept, struct symbols *symbols)
{
    if (!kept)
        return NULL;
    char *text = NULL;
    kept_fields_visit(kept, symbols, add_to_text, &text);
    AUTO_FREE char *stale = stale_names_of(kept, symbols);
    if (stale) {
        AUTO_FREE char *names = text_escape(stale);
        AUTO_FREE char *mark = string_format(STALE_FIELDS_MARK "%s]", names);
        append(&text, "", mark);
    }
    return text;
}

bool symbols_have_probes(const struct symbols *symbols)
{
    for (size_t i = 0; i < symbols->events.count; i++)
        if (symbols->events.items[i].format.head->flags & EVENT_IS_PROBE)
            return true;
    return false;
}
