/*
 * A call's row may depend on its result, so it is known only at the exit. The time of a recursive call must
 * still count once in its row. So each stack remembers how much every row has counted within the calls that
 * are still open, and a call adds only the rest.
 */
#include "analysis/value_pass.h"

#include "analysis/profile_pass.h"
#include "read/field_choice.h"
#include "read/markers.h"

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
    struct field_choice choice; /* a key's number is its row */
    ARRAY(uint16_t) missed; /* by function: why calls or spans that may have had the field are in no row */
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

/* Returns what the row has counted within the call that has just ended, and notes that call for its callers.
 */
static struct counted_time settle_nested(struct value_stack *stack, uint32_t row, const struct event *call,
                                         uint64_t serial)
{
    uint64_t innermost = 0;
    uint64_t outermost = 0;
    for (size_t i = 0; i < stack->calls.count; i++) {
        innermost =
            stack->calls.items[i].function == call->function ? stack->calls.items[i].serial : innermost;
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
        ARRAY_PUSH(times->by_serial, (struct nested_time){innermost,
                                                          {siblings.counted + call->duration - call->overhead,
                                                           siblings.overhead + call->overhead}});
    return nested;
}

/* Returns whether the call has the field, and then sets its row. */
static bool find_row(struct value_pass *pass, const struct event *event, uint32_t function, uint32_t *row)
{
    struct profile *profile = pass->pass.profile;
    if (!field_choice_find(&pass->choice, event, function, row))
        return false;
    if (*row == profile->rows.count)
        ARRAY_PUSH(profile->rows,
                   (struct profile_row){.name = symbols_label(&profile->trace->symbols, function)->text,
                                        .function = function,
                                        .value = string_copy(field_choice_value(&pass->choice, *row))});
    return true;
}

static void note_missed(struct value_pass *pass, uint32_t function, enum reason reason)
{
    if (function < pass->pass.trace->symbols.id_limit)
        *ARRAY_AT(pass->missed, function) |= reason;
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
    else if (event->flags & (EVENT_UNTIMED | EVENT_ENTRY_UNSEEN | EVENT_EXIT_UNSEEN | EVENT_END_INFERRED))
        note_missed(pass, event->function, REASON_PARTIAL);
}

static void take(struct sink *sink, const struct event *event)
{
    struct value_pass *pass = (struct value_pass *)sink;
    struct marker_payload marker;
    struct event span;
    uint32_t row;
    call_fields_take(&pass->choice.fields, event);
    if (event->kind == EVENT_ENTRY) {
        struct value_stack *stack = ARRAY_AT(pass->stacks, event->task->index);
        ARRAY_PUSH(stack->calls, (struct entered_call){event->function, event->time, ++pass->serial});
    } else if (event->kind == EVENT_EXIT || event->kind == EVENT_CALL) {
        take_end(pass, event);
    } else if (event->kind == EVENT_FUNCTION) {
        if (find_row(pass, event, event->function, &row))
            pass->pass.profile->rows.items[row].calls++;
    } else if (marker_of(pass->pass.trace, event, &marker)) {
        if (marker.kind == MARKER_MISSED_SPAN)
            note_missed(pass, marker.name, REASON_UNMATCHED);
        if (marker_span(&marker, event, pass->pass.from, &span) && find_row(pass, event, span.function, &row))
            profile_pass_add_span(&pass->pass, row, &marker, &span);
    } else {
        if (event->kind == EVENT_THREAD_END)
            forget_stack(ARRAY_AT(pass->stacks, event->task->index));
        pass->pass.sink.take(&pass->pass.sink, event);
    }
}

/* A call whose values were not recorded, or a span that was not timed, may belong in any of its rows. */
static void mark_missed(struct value_pass *pass)
{
    for (size_t i = 0; i < pass->pass.profile->rows.count; i++) {
        struct profile_row *row = &pass->pass.profile->rows.items[i];
        uint16_t reasons = row->function < pass->missed.capacity ? pass->missed.items[row->function] : 0;
        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
            row->reasons[figure] |= figure == FIGURE_SELF && row->is_of_spans ? 0 : reasons;
    }
}

int value_pass_run(struct profile *profile, struct narrowing *narrowing, const char *field,
                   progress_callback *progress, struct error *error)
{
    struct value_pass pass = {
        .sink = {.take = take, .adds_up_time = true, .estimates_times = true, .wants_probes = true}};
    field_choice_init(&pass.choice, &profile->trace->symbols, field);
    profile_pass_init(&pass.pass, profile, narrowing_range(narrowing), NULL, NULL);
    profile->reasons = narrowing_replay(narrowing, &pass.sink, progress) & ~REASON_UNTIMED;
    profile->has_other_values = pass.choice.has_other_values;
    mark_missed(&pass);
    int result = field_choice_check(&pass.choice, profile->trace, error);
    for (size_t i = 0; i < pass.stacks.capacity; i++)
        forget_stack(&pass.stacks.items[i]);
    free(pass.stacks.items);
    free(pass.missed.items);
    field_choice_deinit(&pass.choice);
    profile_pass_deinit(&pass.pass);
    return result;
}
