/*
 * The time of a recursive call must count only once in its function's total, so only the outermost call on a
 * stack adds to it. That is easy when the entry was seen. A call whose entry is missing is known only at its
 * exit, when the calls nested in it have been counted already. So each stack remembers in which stretches of
 * time it counted how much, and such a call adds only the rest.
 */
#include "analysis/profile_pass.h"

#include "analysis/plain_sums.h"
#include "read/markers.h"

#include <string.h>

/* The most stretches that are remembered for one function on one stack. */
#define STRETCH_LIMIT 1024

/* Time already counted towards one function's total, in calls that began at `start` or later. */
struct counted_stretch {
    uint64_t start;
    uint64_t counted;
    uint64_t overhead; /* what was left out of `counted` */
};

/* One function on one stack. */
struct usage {
    uint32_t open_calls;
    struct off_cpu_time off_cpu_before; /* the thread's, when the outermost of them began */
    uint64_t entered;                   /* when that was */
    uint64_t counted_before;            /* the part of that call which lay before the last checkpoint */
    uint32_t gaps;                      /* the stack's count of gaps, when `recent` began */
    struct counted_stretch recent;      /* since the last gap, or the last call that lacks one of its ends */
    ARRAY(struct counted_stretch) earlier;
};

struct thread_times {
    struct id_map places; /* from a row, plus 1, to an index into `usages` */
    ARRAY(struct usage) usages;
    struct off_cpu_history off_cpu;
};

static uint32_t add_row(struct profile_pass *pass, uint32_t function)
{
    ARRAY_PUSH(pass->profile->rows,
               (struct profile_row){.name = symbols_label(&pass->trace->symbols, function)->text,
                                    .function = function});
    return (uint32_t)pass->profile->rows.count - 1;
}

static void name_thread(struct profile_row *row, const struct task *task)
{
    free(row->thread);
    row->thread = string_copy(task->name);
    row->tid = task->tid;
}

static uint32_t thread_row(struct profile_pass *pass, const struct event *event, uint32_t name)
{
    if (!id_map_find(&pass->thread_places, event->task->id)) {
        id_map_add(&pass->thread_places, event->task->id, (uint32_t)pass->thread_rows.count);
        ARRAY_PUSH(pass->thread_rows, (struct id_map){0});
    }
    struct id_map *rows = &pass->thread_rows.items[id_map_find(&pass->thread_places, event->task->id)->value];
    if (!id_map_find(rows, name + 1)) {
        uint32_t row = add_row(pass, event->function);
        name_thread(&pass->profile->rows.items[row], event->task);
        id_map_add(rows, name + 1, row);
    }
    return id_map_find(rows, name + 1)->value;
}

/* A thread's rows have the name that it ended with. */
static void rename_rows(struct profile_pass *pass, const struct task *task)
{
    const struct id_map_cell *place = task->coroutine ? NULL : id_map_find(&pass->thread_places, task->id);
    const struct id_map *rows = place ? &pass->thread_rows.items[place->value] : NULL;
    for (size_t i = 0; rows && i < rows->capacity; i++)
        if (rows->cells[i].id)
            name_thread(&pass->profile->rows.items[rows->cells[i].value], task);
}

static void name_function(struct profile_pass *pass, uint32_t function)
{
    if (pass->labels_lock)
        pthread_mutex_lock(pass->labels_lock);
    pass->name_numbers[function] =
        name_table_number(&pass->names, span_of(symbols_label(&pass->trace->symbols, function)->text)) + 1;
    if (pass->profile->mode != PROFILE_PER_THREAD && pass->names.names.count > pass->profile->rows.count)
        add_row(pass, function);
    if (pass->labels_lock)
        pthread_mutex_unlock(pass->labels_lock);
}

/* Except in PROFILE_PER_THREAD, this is the function's row. */
ALWAYS_INLINE uint32_t row_by_name(struct profile_pass *pass, uint32_t function)
{
    function = LIKELY(function < pass->id_limit) ? function : 0;
    if (UNLIKELY(!pass->name_numbers[function]))
        name_function(pass, function);
    return pass->name_numbers[function] - 1;
}

ALWAYS_INLINE uint32_t row_of(struct profile_pass *pass, const struct event *event)
{
    uint32_t row = row_by_name(pass, event->function);
    return UNLIKELY(pass->profile->mode == PROFILE_PER_THREAD) ? thread_row(pass, event, row) : row;
}

ALWAYS_INLINE uint32_t place_of_usage(struct thread_times *stack, uint32_t row)
{
    const struct id_map_cell *place = id_map_find(&stack->places, row + 1);
    if (LIKELY(place))
        return place->value;
    id_map_add(&stack->places, row + 1, (uint32_t)stack->usages.count);
    ARRAY_PUSH(stack->usages, (struct usage){0});
    return (uint32_t)stack->usages.count - 1;
}

ALWAYS_INLINE struct usage *usage_of(struct profile_pass *pass, const struct task *task, uint32_t row)
{
    struct thread_times *stack = ARRAY_AT(pass->threads, task->index);
    uint32_t place = place_of_usage(stack, row);
    return &stack->usages.items[place];
}

static void forget_stack(struct thread_times *thread)
{
    for (size_t i = 0; i < thread->usages.count; i++)
        free(thread->usages.items[i].earlier.items);
    free(thread->usages.items);
    free(thread->off_cpu.points.items);
    id_map_deinit(&thread->places);
    *thread = (struct thread_times){0};
}

static void push_stretch(struct usage *usage, struct counted_stretch stretch)
{
    struct counted_stretch *items = usage->earlier.items;
    /* The older half are merged into one stretch. It gets the latest of their starts, so that no time can
     * count twice. */
    if (usage->earlier.count == STRETCH_LIMIT) {
        for (size_t i = 1; i <= STRETCH_LIMIT / 2; i++)
            items[0] = (struct counted_stretch){items[i].start, items[0].counted + items[i].counted,
                                                items[0].overhead + items[i].overhead};
        usage->earlier.count = STRETCH_LIMIT / 2;
        memmove(items + 1, items + STRETCH_LIMIT / 2 + 1, (STRETCH_LIMIT / 2 - 1) * sizeof *items);
    }
    if (stretch.counted || stretch.overhead)
        ARRAY_PUSH(usage->earlier, stretch);
}

static void end_recent_stretch(struct usage *usage)
{
    push_stretch(usage, usage->recent);
    usage->recent = (struct counted_stretch){0};
}

/* What a call whose entry was not seen adds to the total: calls nested in it have been counted already. */
static struct counted_stretch uncounted_time(struct usage *usage, struct counted_stretch call)
{
    end_recent_stretch(usage);
    struct counted_stretch nested = {0};
    while (usage->earlier.count && usage->earlier.items[usage->earlier.count - 1].start >= call.start) {
        nested.counted += usage->earlier.items[--usage->earlier.count].counted;
        nested.overhead += usage->earlier.items[usage->earlier.count].overhead;
    }
    push_stretch(usage, (struct counted_stretch){call.start, max_u64(call.counted, nested.counted),
                                                 max_u64(call.overhead, nested.overhead)});
    return (struct counted_stretch){call.start, excess_over(call.counted, nested.counted),
                                    excess_over(call.overhead, nested.overhead)};
}

ALWAYS_INLINE void note_counted(struct usage *usage, uint32_t gaps, struct counted_stretch call)
{
    if (UNLIKELY(usage->gaps != gaps))
        end_recent_stretch(usage);
    usage->gaps = gaps;
    if (!usage->recent.counted && !usage->recent.overhead)
        usage->recent.start = call.start;
    usage->recent.counted += call.counted;
    usage->recent.overhead += call.overhead;
}

void profile_pass_add_span(struct profile_pass *pass, uint32_t number, const struct marker_payload *marker,
                           const struct event *span)
{
    struct profile_row *row = &pass->profile->rows.items[number];
    uint64_t selected = marker_selected_ticks(marker, span, pass->from, pass->to);
    row->is_of_spans = true;
    row->calls += !(span->flags & EVENT_NOT_A_CALL);
    row->reasons[FIGURE_CALLS] |= span->flags & EVENT_NOT_A_CALL ? span->reasons : 0;
    row->total += selected;
    row->reasons[FIGURE_TOTAL] |= selected < span->duration ? REASON_PARTIAL : span->reasons;
    row->reasons[FIGURE_DURATIONS] |= span->reasons;
    if (!span->reasons)
        histogram_add(&row->durations, span->duration, 1);
}

static void take_marker(struct profile_pass *pass, const struct event *event)
{
    struct marker_payload marker;
    struct event span;
    if (pass->profile->mode != PROFILE_CALLERS && pass->profile->mode != PROFILE_CALLEES &&
        marker_of(pass->trace, event, &marker) && marker_span(&marker, event, pass->from, &span))
        profile_pass_add_span(pass, row_of(pass, &span), &marker, &span);
}

static void take_other(struct profile_pass *pass, const struct event *event)
{
    if (event->kind == EVENT_FUNCTION) {
        uint32_t row = row_of(pass, event);
        pass->profile->rows.items[row].calls += max_u64(event_call_details(event).repeats, 1);
    } else if (event->kind == EVENT_OFF_CPU) {
        off_cpu_add(&ARRAY_AT(pass->threads, event->task->index)->off_cpu, event);
        pass->profile->knows_off_cpu = true;
    } else if (event->kind == EVENT_WAIT && !pass->trace->keeps_overhead) {
        off_cpu_forget(&ARRAY_AT(pass->threads, event->task->index)->off_cpu, event->time);
    } else if (event->kind == EVENT_RECORD) {
        pass->profile->knows_off_cpu |= event->function == pass->switch_id;
        take_marker(pass, event);
    } else if (event->kind == EVENT_THREAD_END) {
        rename_rows(pass, event->task);
        forget_stack(ARRAY_AT(pass->threads, event->task->index));
    }
}

static struct off_cpu_time off_cpu_at(const struct profile_pass *pass, const struct event *event,
                                      uint64_t time)
{
    return off_cpu_until(&pass->threads.items[event->task->index].off_cpu, time);
}

/* Adds the call's time asleep and preempted to its row. Together they are at most `counted`. */
static void split_time(const struct profile_pass *pass, const struct usage *usage, const struct event *event,
                       uint64_t counted, struct profile_row *row)
{
    bool was_entered = event->kind == EVENT_EXIT && !(event->flags & EVENT_ENTRY_UNSEEN);
    /* The exit of a call that ended in a gap comes later. */
    uint64_t end = was_entered && (event->flags & EVENT_EXIT_UNSEEN) ? usage->entered + event->duration
                                                                     : event_end(event);
    struct off_cpu_time before =
        was_entered ? usage->off_cpu_before : off_cpu_at(pass, event, excess_over(end, event->duration));
    struct off_cpu_time after = off_cpu_at(pass, event, end);
    counted = excess_over(counted, event->suspended);
    uint64_t sleeping = min_u64(after.sleeping - before.sleeping, counted);
    row->off_cpu.sleeping += sleeping;
    row->off_cpu.preempted += min_u64(after.preempted - before.preempted, counted - sleeping);
}

static void add_reasons(struct profile_row *row, const struct event *event)
{
    row->has_untimed_calls |= (event->flags & EVENT_UNTIMED) != 0;
    if ((event->flags & (EVENT_NOT_A_CALL | EVENT_ENTRY_UNSEEN)) && !(event->flags & EVENT_AT_CHECKPOINT))
        row->reasons[FIGURE_CALLS] |= event->reasons & ~REASON_UNTIMED;
    if ((event->flags & EVENT_NEAR_CUT) && (event->flags & (EVENT_UNTIMED | EVENT_NOT_A_CALL)))
        row->reasons[FIGURE_CALLS] |= event->reasons & REASON_UNTIMED;
    row->reasons[FIGURE_TOTAL] |= event->reasons;
    row->reasons[FIGURE_SELF] |= event->self_reasons;
    row->reasons[FIGURE_DURATIONS] |= event->reasons;
}

ALWAYS_INLINE void take_call(struct profile_pass *pass, uint32_t number, const struct event *event)
{
    struct usage *usage = usage_of(pass, event->task, number);
    if (event->kind == EVENT_ENTRY) {
        if (usage->open_calls++)
            return;
        usage->counted_before = event->flags & EVENT_AT_CHECKPOINT ? event->duration : 0;
        usage->entered = event->time - usage->counted_before;
        if (UNLIKELY(pass->profile->knows_off_cpu))
            usage->off_cpu_before = off_cpu_at(pass, event, event->time);
        return;
    }
    struct profile_row *row = &pass->profile->rows.items[number];
    row->calls += !(event->flags & EVENT_NOT_A_CALL);
    row->self += excess_over(event->self, event->self_overhead);
    row->self_overhead += event->self_overhead;
    if (UNLIKELY(event->self_reasons))
        add_reasons(row, event);
    if (LIKELY(!(event->flags & (EVENT_INEXACT | EVENT_NOT_A_CALL | EVENT_UNTIMED)))) {
        histogram_add(&row->durations, event->duration, 1 + row->unsampled);
        row->unsampled = 0;
    } else {
        row->unsampled += (event->flags & (EVENT_UNTIMED | EVENT_NOT_A_CALL)) == EVENT_UNTIMED;
    }
    if (UNLIKELY(event->flags & EVENT_ENTRY_UNSEEN)) {
        uint64_t duration = min_u64(event->duration, excess_over(event->time, pass->from));
        struct counted_stretch call = {event->time - duration, excess_over(duration, event->overhead),
                                       event->overhead};
        struct counted_stretch added =
            usage->open_calls ? (struct counted_stretch){0} : uncounted_time(usage, call);
        uint64_t counted = added.counted;
        row->total += counted;
        row->overhead += added.overhead;
        row->suspended += min_u64(event->suspended, counted);
        row->reasons[FIGURE_TOTAL] |= duration < event->duration ? REASON_PARTIAL : 0;
        split_time(pass, usage, event, counted, row);
        return;
    }
    usage->open_calls -= event->kind == EVENT_EXIT && usage->open_calls;
    if (usage->open_calls)
        return;
    uint64_t counted = excess_over(event->duration - event->overhead, usage->counted_before);
    usage->counted_before = 0;
    row->total += counted;
    row->overhead += event->overhead;
    row->suspended += min_u64(event->suspended, counted);
    if (UNLIKELY(pass->profile->knows_off_cpu))
        split_time(pass, usage, event, counted + event->overhead, row);
    note_counted(usage, thread_of(event)->stack.gaps,
                 (struct counted_stretch){event->kind == EVENT_EXIT ? usage->entered : event->time, counted,
                                          event->overhead});
    if (UNLIKELY(event->flags & EVENT_EXIT_UNSEEN))
        end_recent_stretch(usage);
}

static void take(struct sink *sink, const struct event *event)
{
    struct profile_pass *pass = (struct profile_pass *)sink;
    if (UNLIKELY(event->kind > EVENT_CALL))
        take_other(pass, event);
    else
        take_call(pass, row_of(pass, event), event);
}

void profile_pass_add_call(struct profile_pass *pass, uint32_t number, const struct event *call,
                           struct counted_time nested)
{
    usage_of(pass, call->task, number)->counted_before = nested.counted;
    take_call(pass, number, call);
    pass->profile->rows.items[number].overhead -= min_u64(nested.overhead, call->overhead);
}

/* Adds what plain_sums_add_up() has found for a row. */
static void add_sums(struct profile_pass *pass, const struct thread_state *thread,
                     const struct row_sums *sums)
{
    struct profile_row *row = &pass->profile->rows.items[sums->row];
    row->calls += sums->calls;
    row->self += sums->self - sums->self_overhead;
    row->self_overhead += sums->self_overhead;
    row->total += sums->total - sums->overhead;
    row->overhead += sums->overhead;
    row->durations = sums->durations;
    if (sums->total)
        note_counted(
            usage_of(pass, &thread->task, sums->row), thread->stack.gaps,
            (struct counted_stretch){sums->nested_from, sums->total - sums->overhead, sums->overhead});
}

static struct row_sums start_sums(void *context, const struct thread_state *thread, uint32_t function)
{
    struct profile_pass *pass = context;
    uint32_t row = row_by_name(pass, function);
    const struct usage *usage = usage_of(pass, &thread->task, row);
    return (struct row_sums){.row = row,
                             .nested_from = usage->open_calls ? usage->entered : UINT64_MAX,
                             .durations = pass->profile->rows.items[row].durations};
}

static void take_plain(struct sink *sink, const struct thread_state *thread, const struct plain_call *calls,
                       size_t count)
{
    struct profile_pass *pass = (struct profile_pass *)sink;
    const struct row_sums *sums;
    for (size_t rows = plain_sums_add_up(pass->sums, thread, calls, count, &sums); rows--;)
        add_sums(pass, thread, &sums[rows]);
}

static bool is_chosen(const struct profile_pass *pass, uint32_t function)
{
    return function < pass->trace->symbols.id_limit && pass->chosen[function];
}

static uint32_t caller_of(const struct profile_pass *pass, const struct event *event)
{
    return event->kind == EVENT_FUNCTION
               ? symbols_locate_caller(&pass->trace->symbols, event->task->image, event->caller).function
               : event->parent;
}

/* For PROFILE_CALLERS and PROFILE_CALLEES: passes on only the calls that involve a chosen function. */
static void take_related(struct sink *sink, const struct event *event)
{
    struct profile_pass *pass = (struct profile_pass *)sink;
    struct event related = *event;
    related.parent = parents_take(pass->parents, event);
    if (event->kind <= EVENT_FUNCTION) {
        pass->profile->may_mistake_callers |= event->kind != EVENT_FUNCTION && thread_of(event)->stack.gaps;
        uint32_t caller = caller_of(pass, &related);
        bool wants_callers = pass->profile->mode == PROFILE_CALLERS;
        if (!is_chosen(pass, wants_callers ? event->function : caller))
            return;
        related.function = wants_callers ? caller : event->function;
    }
    take(sink, &related);
}

void profile_pass_init(struct profile_pass *pass, struct profile *profile, struct time_range range,
                       const bool *chosen, struct parents *parents)
{
    struct trace *trace = profile->trace;
    *pass = (struct profile_pass){
        .sink = {.take = profile->mode == PROFILE_CALLERS || profile->mode == PROFILE_CALLEES ? take_related
                                                                                              : take,
                 .take_plain = profile->mode == PROFILE_FUNCTIONS ? take_plain : NULL,
                 .adds_up_time = true,
                 .estimates_times = true},
        .trace = trace,
        .profile = profile,
        .from = range.from,
        .to = range.to,
        .switch_id = symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH),
        .chosen = chosen,
        .id_limit = trace->symbols.id_limit,
        .name_numbers = allocate_zeroed(trace->symbols.id_limit, sizeof *pass->name_numbers),
        .sums = plain_sums_create(trace->symbols.id_limit, start_sums, pass),
        .parents = parents,
    };
}

void profile_pass_deinit(struct profile_pass *pass)
{
    profile_pass_forget_stacks(pass);
    for (size_t i = 0; i < pass->thread_rows.count; i++)
        id_map_deinit(&pass->thread_rows.items[i]);
    free(pass->thread_rows.items);
    id_map_deinit(&pass->thread_places);
    free(pass->name_numbers);
    plain_sums_destroy(pass->sums);
    free(pass->threads.items);
    name_table_deinit(&pass->names);
}

uint32_t profile_pass_row(struct profile_pass *pass, uint32_t function)
{
    return row_by_name(pass, function);
}

void profile_pass_forget_stacks(struct profile_pass *pass)
{
    for (size_t i = 0; i < pass->threads.capacity; i++)
        forget_stack(&pass->threads.items[i]);
}
