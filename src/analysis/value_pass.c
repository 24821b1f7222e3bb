/*
 * A call's row may depend on its result, so it is known only at the exit. The time of a recursive call must
 * still count once in its row. So each stack remembers how much every row has counted within the calls that
 * are still open, and a call adds only the rest.
 */
#include "analysis/value_pass.h"

#include "analysis/profile_pass.h"
#include "base/text.h"
#include "read/call_fields.h"
#include "read/markers.h"

#include <errno.h>

#define MOST_NAMED_FIELDS 24

struct entered_call {
    uint32_t function;
    uint64_t time;
    uint64_t serial; /* it rises with each entry */
};

/* What one row has counted within the call with that serial, or within later ones. */
struct nested_time {
    uint64_t serial;
    struct counted_time time;
};

struct nested_times {
    ARRAY(struct nested_time) by_serial;
};

struct value_stack {
    ARRAY(struct entered_call) calls;
    struct id_map places; /* from a row, plus 1, to an index into `rows` */
    ARRAY(struct nested_times) rows;
};

struct value_pass {
    struct sink sink;
    struct profile_pass pass;
    struct call_fields fields;
    const char *name;
    const char *last_member; /* of the expression, for a call that has no field of that name */
    bool is_exact; /* `value` is of the field `name` */
    char *value;             /* of the call at hand */
    struct name_table seen;  /* the other fields' names, until the wanted one is found */
    struct name_table keys;  /* a row's function and value. A key's number is its row */
    uint64_t serial;
    ARRAY(struct value_stack) stacks; /* by task index */
};

static void forget_stack(struct value_stack *stack)
{
    for (size_t i = 0; i < stack->rows.count; i++)
        free(stack->rows.items[i].by_serial.items);
    free(stack->rows.items);
    free(stack->calls.items);
    id_map_deinit(&stack->places);
    *stack = (struct value_stack){0};
}

static void look_at_field(void *context, const struct field_value *field)
{
    struct value_pass *pass = context;
    bool is_exact = strcmp(field->name, pass->name) == 0;
    if (!pass->is_exact && (is_exact || (!pass->value && strcmp(field->name, pass->last_member) == 0))) {
        free(pass->value);
        pass->value = field_value_text(field);
        pass->is_exact = is_exact;
    } else if (!pass->keys.names.count) {
        name_table_number(&pass->seen, span_of(field->name));
    }
}

static uint32_t row_for(struct value_pass *pass, uint32_t function, const char *value)
{
    struct profile *profile = pass->pass.profile;
    const char *name = symbols_label(&profile->trace->symbols, function)->text;
    AUTO_FREE char *key = string_format("%s\n%s", name, value);
    if (profile->rows.count >= VALUE_ROW_LIMIT && !name_table_has(&pass->keys, span_of(key))) {
        free(key);
        key = string_format("%s\n" OTHER_VALUES, name);
        value = OTHER_VALUES;
        profile->has_other_values = true;
    }
    uint32_t row = name_table_number(&pass->keys, span_of(key));
    if (row == profile->rows.count)
        ARRAY_PUSH(profile->rows,
                   (struct profile_row){.name = name, .function = function, .value = string_copy(value)});
    return row;
}

static struct counted_time take_nested(struct nested_times *times, uint64_t serial)
{
    struct counted_time sum = {0};
    for (; times->by_serial.count && times->by_serial.items[times->by_serial.count - 1].serial >= serial;
         times->by_serial.count--) {
        sum.counted += times->by_serial.items[times->by_serial.count - 1].time.counted;
        sum.overhead += times->by_serial.items[times->by_serial.count - 1].time.overhead;
    }
    return sum;
}

/* Returns what the row has counted within the call that has just ended, and notes that call for its callers. */
static struct counted_time settle_nested(struct value_stack *stack, uint32_t row, const struct event *call,
                                         uint64_t serial)
{
    uint64_t innermost = 0;
    uint64_t outermost = 0;
    for (size_t i = 0; i < stack->calls.count; i++) {
        innermost = stack->calls.items[i].function == call->function ? stack->calls.items[i].serial : innermost;
        outermost = outermost ? outermost : innermost;
    }
    if (!id_map_find(&stack->places, row + 1)) {
        if (!innermost)
            return (struct counted_time){0};
        id_map_add(&stack->places, row + 1, (uint32_t)stack->rows.count);
        ARRAY_PUSH(stack->rows, (struct nested_times){0});
    }
    struct nested_times *times = &stack->rows.items[id_map_find(&stack->places, row + 1)->value];
    struct counted_time nested = take_nested(times, serial);
    struct counted_time siblings = take_nested(times, innermost);
    if (times->by_serial.count && times->by_serial.items[times->by_serial.count - 1].serial < outermost)
        times->by_serial.count = 0;
    if (innermost)
        ARRAY_PUSH(times->by_serial,
                   (struct nested_time){innermost,
                                        {siblings.counted + call->duration - call->overhead,
                                         siblings.overhead + call->overhead}});
    return nested;
}

/* Returns whether the call has the field, and then sets its row. */
static bool find_row(struct value_pass *pass, const struct event *event, uint32_t function, uint32_t *row)
{
    call_fields_visit(&pass->fields, event, look_at_field, pass);
    AUTO_FREE char *value = pass->value;
    pass->value = NULL;
    pass->is_exact = false;
    if (value)
        *row = row_for(pass, function, value);
    return value;
}

static void take_end(struct value_pass *pass, const struct event *event)
{
    struct value_stack *stack = ARRAY_AT(pass->stacks, event->task->index);
    struct event call = *event;
    uint64_t serial = UINT64_MAX;
    if (event->kind == EVENT_EXIT && !(event->flags & EVENT_ENTRY_UNSEEN) && stack->calls.count) {
        const struct entered_call *entered = &stack->calls.items[--stack->calls.count];
        call.kind = EVENT_CALL;
        call.time = entered->time;
        serial = entered->serial;
    }
    uint32_t row;
    if (find_row(pass, event, event->function, &row))
        profile_pass_add_call(&pass->pass, row, &call, settle_nested(stack, row, event, serial));
}

static void take(struct sink *sink, const struct event *event)
{
    struct value_pass *pass = (struct value_pass *)sink;
    struct marker_payload marker;
    struct event span;
    uint32_t row;
    call_fields_take(&pass->fields, event);
    if (event->kind == EVENT_ENTRY) {
        ARRAY_PUSH(ARRAY_AT(pass->stacks, event->task->index)->calls,
                   (struct entered_call){event->function, event->time, ++pass->serial});
    } else if (event->kind == EVENT_EXIT || event->kind == EVENT_CALL) {
        take_end(pass, event);
    } else if (event->kind == EVENT_FUNCTION) {
        if (find_row(pass, event, event->function, &row))
            pass->pass.profile->rows.items[row].calls++;
    } else if (marker_of(pass->pass.trace, event, &marker)) {
        if (marker_span(&marker, event, pass->pass.from, &span) && find_row(pass, event, span.function, &row))
            profile_pass_add_span(&pass->pass, row, &marker, &span);
    } else {
        if (event->kind == EVENT_THREAD_END)
            forget_stack(ARRAY_AT(pass->stacks, event->task->index));
        pass->pass.sink.take(&pass->pass.sink, event);
    }
}

static int explain_absence(const struct value_pass *pass, const char *field, struct error *error)
{
    const struct trace *trace = pass->pass.trace;
    char names[512] = "";
    for (size_t i = 0; i < min_u64(pass->seen.names.count, MOST_NAMED_FIELDS); i++)
        text_append(names, sizeof names, ", ", pass->seen.names.items[i]);
    AUTO_FREE char *safe = text_escape(names);
    if (*names)
        return FAIL(error, ENOENT, "no call in %s has the field '%.100s'; the fields are %s%s", trace->name,
                    field, safe, pass->seen.names.count > MOST_NAMED_FIELDS ? "..." : "");
    if (symbols_have_probes(&trace->symbols) && !trace_is_graph(trace))
        return FAIL(error, ENOENT, "%s has probes, but not their calls; record it with -p function_graph",
                    trace->name);
    return FAIL(error, ENOENT, "no call in %s has any field; record it with --args FUNCTION, or with a probe",
                trace->name);
}

int value_pass_run(struct profile *profile, struct narrowing *narrowing, const char *field,
                   progress_callback *progress, struct error *error)
{
    /* A probe calls "r->kind" kind, and the member "p.x" of a struct by value is p_x. */
    const char *last = field + (*field == '$');
    for (const char *at = field; *at; at++)
        last = *at == '>' || *at == '.' ? at + 1 : last;
    AUTO_FREE char *joined = string_copy(field + (*field == '$'));
    for (char *dot; (dot = strchr(joined, '.'));)
        *dot = '_';

    struct value_pass pass = {.sink = {.take = take, .adds_up_time = true, .estimates_times = true, .wants_probes = true},
                              .fields.symbols = &profile->trace->symbols,
                              .name = joined, .last_member = last};
    profile_pass_init(&pass.pass, profile, narrowing_range(narrowing), NULL, NULL);
    profile->reasons = narrowing_replay(narrowing, &pass.sink, progress) & ~REASON_UNTIMED;
    int result = profile->rows.count ? 0 : explain_absence(&pass, field, error);
    for (size_t i = 0; i < pass.stacks.capacity; i++)
        forget_stack(&pass.stacks.items[i]);
    free(pass.stacks.items);
    name_table_deinit(&pass.keys);
    name_table_deinit(&pass.seen);
    call_fields_deinit(&pass.fields);
    profile_pass_deinit(&pass.pass);
    return result;
}
