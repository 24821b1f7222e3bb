#include "analysis/profile.h"

#include "base/name_table.h"
#include "read/calls.h"
#include "read/markers.h"
#include "read/parents.h"

#include <errno.h>
#include <string.h>

/* Calls without an entry are told from the calls nested in them by time. This many stretches are kept apart.
 */
#define STRETCH_LIMIT 1024

/* Time already counted towards one function's total, in calls that began at `start` or later. */
struct stretch {
    uint64_t start;
    uint64_t counted;
};

/* One function on one stack. */
struct usage {
    uint32_t open_calls;
    struct off_cpu_time off_cpu_before; /* the thread's, when the outermost of them began */
    uint32_t gaps;                      /* the stack's, when `recent` began */
    struct stretch recent;              /* since the last gap, or the last call that lacks one of its ends */
    ARRAY(struct stretch) earlier;
};

struct thread_usage {
    struct id_map places; /* from row + 1 */
    ARRAY(struct usage) usages;
    struct off_cpu_history off_cpu;
};

struct profile_view {
    struct sink sink;
    struct trace *trace;
    struct profile *profile;
    uint64_t from;
    uint64_t to;
    uint16_t switch_id;
    const bool *chosen;
    uint32_t *name_numbers;  /* by function id: plus 1, or 0 */
    struct name_table names; /* but for PROFILE_PER_THREAD, a name's number is its row */
    ARRAY(struct thread_usage) threads;
    struct parents *parents;
    /* For PROFILE_PER_THREAD: from a thread's id to its map from a name + 1 to its row. */
    struct id_map thread_places;
    ARRAY(struct id_map) own_rows;
};

static uint32_t add_row(struct profile_view *view, uint32_t function)
{
    ARRAY_PUSH(view->profile->rows,
               (struct profile_row){.name = symbols_label(&view->trace->symbols, function)->text});
    return (uint32_t)view->profile->rows.count - 1;
}

static void name_thread(struct profile_row *row, const struct task *task)
{
    free(row->thread);
    row->thread = string_copy(task->name);
    row->tid = task->tid;
}

static uint32_t own_row(struct profile_view *view, const struct event *event, uint32_t name)
{
    if (!id_map_find(&view->thread_places, event->task->id)) {
        id_map_add(&view->thread_places, event->task->id, (uint32_t)view->own_rows.count);
        ARRAY_PUSH(view->own_rows, (struct id_map){0});
    }
    struct id_map *rows = &view->own_rows.items[id_map_find(&view->thread_places, event->task->id)->value];
    if (!id_map_find(rows, name + 1)) {
        uint32_t row = add_row(view, event->function);
        name_thread(&view->profile->rows.items[row], event->task);
        id_map_add(rows, name + 1, row);
    }
    return id_map_find(rows, name + 1)->value;
}

/* A thread's rows have the name that it ended with. */
static void rename_rows(struct profile_view *view, const struct task *task)
{
    const struct id_map_cell *place = task->coroutine ? NULL : id_map_find(&view->thread_places, task->id);
    const struct id_map *rows = place ? &view->own_rows.items[place->value] : NULL;
    for (size_t i = 0; rows && i < rows->capacity; i++)
        if (rows->cells[i].id)
            name_thread(&view->profile->rows.items[rows->cells[i].value], task);
}

ALWAYS_INLINE uint32_t row_of(struct profile_view *view, const struct event *event)
{
    uint32_t function = LIKELY(event->function < view->trace->symbols.id_limit) ? event->function : 0;
    bool is_per_thread = view->profile->mode == PROFILE_PER_THREAD;
    if (UNLIKELY(!view->name_numbers[function])) {
        view->name_numbers[function] =
            name_table_number(&view->names, span_of(symbols_label(&view->trace->symbols, function)->text)) +
            1;
        if (!is_per_thread && view->names.names.count > view->profile->rows.count)
            add_row(view, function);
    }
    return UNLIKELY(is_per_thread) ? own_row(view, event, view->name_numbers[function] - 1)
                                   : view->name_numbers[function] - 1;
}

ALWAYS_INLINE struct usage *usage_of(struct profile_view *view, const struct task *task, uint32_t row)
{
    struct thread_usage *thread = ARRAY_AT(view->threads, task->index);
    const struct id_map_cell *place = id_map_find(&thread->places, row + 1);
    if (LIKELY(place))
        return &thread->usages.items[place->value];
    id_map_add(&thread->places, row + 1, (uint32_t)thread->usages.count);
    ARRAY_PUSH(thread->usages, (struct usage){0});
    return &thread->usages.items[thread->usages.count - 1];
}

static void forget_stack(struct thread_usage *thread)
{
    for (size_t i = 0; i < thread->usages.count; i++)
        free(thread->usages.items[i].earlier.items);
    free(thread->usages.items);
    free(thread->off_cpu.marks.items);
    id_map_deinit(&thread->places);
    *thread = (struct thread_usage){0};
}

static void push_stretch(struct usage *usage, struct stretch stretch)
{
    struct stretch *items = usage->earlier.items;
    /* The older half become one. With the latest of their starts, no time can count twice. */
    if (usage->earlier.count == STRETCH_LIMIT) {
        for (size_t i = 1; i <= STRETCH_LIMIT / 2; i++)
            items[0] = (struct stretch){items[i].start, items[0].counted + items[i].counted};
        usage->earlier.count = STRETCH_LIMIT / 2;
        memmove(items + 1, items + STRETCH_LIMIT / 2 + 1, (STRETCH_LIMIT / 2 - 1) * sizeof *items);
    }
    if (stretch.counted)
        ARRAY_PUSH(usage->earlier, stretch);
}

static void end_recent_stretch(struct usage *usage)
{
    push_stretch(usage, usage->recent);
    usage->recent = (struct stretch){0};
}

/* What a call whose entry was not seen adds to the total: calls nested in it have been counted already. */
static uint64_t uncounted_time(struct usage *usage, uint64_t start, uint64_t duration)
{
    end_recent_stretch(usage);
    uint64_t nested = 0;
    while (usage->earlier.count && usage->earlier.items[usage->earlier.count - 1].start >= start)
        nested += usage->earlier.items[--usage->earlier.count].counted;
    push_stretch(usage, (struct stretch){start, max_u64(duration, nested)});
    return excess_over(duration, nested);
}

ALWAYS_INLINE void note_counted(struct usage *usage, const struct event *event)
{
    uint32_t gaps = thread_of(event)->stack.gaps;
    if (UNLIKELY(usage->gaps != gaps))
        end_recent_stretch(usage);
    usage->gaps = gaps;
    if (!usage->recent.counted)
        usage->recent.start = event_end(event) - event->duration;
    usage->recent.counted += event->duration;
    if (UNLIKELY(event->flags & EVENT_EXIT_UNSEEN))
        end_recent_stretch(usage);
}

static void take_marker(struct profile_view *view, const struct event *event)
{
    struct marker_payload marker;
    struct event span;
    if (view->profile->mode == PROFILE_CALLERS || view->profile->mode == PROFILE_CALLEES ||
        !marker_of(&view->trace->symbols, event, &marker) || !marker_span(&marker, event, view->from, &span))
        return;
    uint32_t number = row_of(view, &span);
    struct profile_row *row = &view->profile->rows.items[number];
    uint64_t selected = excess_over(min_u64(event_end(&span), view->to), max_u64(span.time, view->from));
    row->is_of_spans = true;
    row->calls++;
    row->total += selected;
    row->reasons[FIGURE_TOTAL] |= selected < span.duration ? REASON_PARTIAL : span.reasons;
    row->reasons[FIGURE_DURATIONS] |= span.reasons;
    if (!span.reasons)
        histogram_add(&row->durations, span.duration);
}

static void take_other(struct profile_view *view, const struct event *event)
{
    if (event->kind == EVENT_FUNCTION) {
        uint32_t row = row_of(view, event);
        view->profile->rows.items[row].calls += max_u64(event_call_details(event).repeats, 1);
    } else if (event->kind == EVENT_OFF_CPU) {
        off_cpu_add(&ARRAY_AT(view->threads, event->task->index)->off_cpu, event);
        view->profile->knows_off_cpu = true;
    } else if (event->kind == EVENT_RECORD) {
        view->profile->knows_off_cpu |= event->function == view->switch_id;
        take_marker(view, event);
    } else if (event->kind == EVENT_THREAD_END) {
        rename_rows(view, event->task);
        forget_stack(ARRAY_AT(view->threads, event->task->index));
    }
}

static struct off_cpu_time off_cpu_at(const struct profile_view *view, const struct event *event,
                                      uint64_t time)
{
    return off_cpu_until(&view->threads.items[event->task->index].off_cpu, time);
}

/* `counted` is what the call adds to the total. */
static void split_time(const struct profile_view *view, const struct usage *usage, const struct event *event,
                       uint64_t counted, struct profile_row *row)
{
    uint64_t end = event_end(event);
    bool was_entered = event->kind == EVENT_EXIT && !(event->flags & EVENT_ENTRY_UNSEEN);
    struct off_cpu_time before =
        was_entered ? usage->off_cpu_before : off_cpu_at(view, event, excess_over(end, event->duration));
    struct off_cpu_time after = off_cpu_at(view, event, end);
    counted = excess_over(counted, event->suspended);
    uint64_t sleeping = min_u64(after.sleeping - before.sleeping, counted);
    row->off_cpu.sleeping += sleeping;
    row->off_cpu.preempted += min_u64(after.preempted - before.preempted, counted - sleeping);
}

static void add_reasons(struct profile_row *row, const struct event *event)
{
    if (event->flags & (EVENT_NOT_A_CALL | EVENT_ENTRY_UNSEEN))
        row->reasons[FIGURE_CALLS] |= event->reasons;
    row->reasons[FIGURE_TOTAL] |= event->reasons;
    row->reasons[FIGURE_SELF] |= event->self_reasons;
    row->reasons[FIGURE_DURATIONS] |= event->reasons;
}

static void take(struct sink *sink, const struct event *event)
{
    struct profile_view *view = (struct profile_view *)sink;
    if (UNLIKELY(event->kind > EVENT_CALL)) {
        take_other(view, event);
        return;
    }
    uint32_t number = row_of(view, event);
    struct usage *usage = usage_of(view, event->task, number);
    if (event->kind == EVENT_ENTRY) {
        if (!usage->open_calls++ && UNLIKELY(view->profile->knows_off_cpu))
            usage->off_cpu_before = off_cpu_at(view, event, event->time);
        return;
    }
    struct profile_row *row = &view->profile->rows.items[number];
    row->calls += !(event->flags & EVENT_NOT_A_CALL);
    row->self += event->self;
    if (UNLIKELY(event->self_reasons))
        add_reasons(row, event);
    if (LIKELY(!(event->flags & (EVENT_INEXACT | EVENT_NOT_A_CALL))))
        histogram_add(&row->durations, event->duration);
    if (UNLIKELY(event->flags & EVENT_ENTRY_UNSEEN)) {
        uint64_t duration = min_u64(event->duration, excess_over(event->time, view->from));
        uint64_t counted = usage->open_calls ? 0 : uncounted_time(usage, event->time - duration, duration);
        row->total += counted;
        row->suspended += min_u64(event->suspended, counted);
        row->reasons[FIGURE_TOTAL] |= duration < event->duration ? REASON_PARTIAL : 0;
        split_time(view, usage, event, counted, row);
        return;
    }
    usage->open_calls -= event->kind == EVENT_EXIT && usage->open_calls;
    if (usage->open_calls)
        return;
    row->total += event->duration;
    row->suspended += min_u64(event->suspended, event->duration);
    if (UNLIKELY(view->profile->knows_off_cpu))
        split_time(view, usage, event, event->duration, row);
    note_counted(usage, event);
}

static bool is_chosen(const struct profile_view *view, uint32_t function)
{
    return function < view->trace->symbols.id_limit && view->chosen[function];
}

static uint32_t caller_of(const struct profile_view *view, const struct event *event)
{
    return event->kind == EVENT_FUNCTION
               ? symbols_locate_caller(&view->trace->symbols, event->task->image, event->caller).function
               : event->parent;
}

static void take_related(struct sink *sink, const struct event *event)
{
    struct profile_view *view = (struct profile_view *)sink;
    struct event related = *event;
    related.parent = parents_take(view->parents, event);
    if (event->kind <= EVENT_FUNCTION) {
        view->profile->doubts_callers |= event->kind != EVENT_FUNCTION && thread_of(event)->stack.gaps;
        uint32_t caller = caller_of(view, &related);
        bool wants_callers = view->profile->mode == PROFILE_CALLERS;
        if (!is_chosen(view, wants_callers ? event->function : caller))
            return;
        related.function = wants_callers ? caller : event->function;
    }
    take(sink, &related);
}

static int compare_rows(const void *a, const void *b)
{
    const struct profile_row *first = a;
    const struct profile_row *second = b;
    if (first->tid != second->tid)
        return first->tid < second->tid ? -1 : 1;
    if (first->total != second->total)
        return first->total > second->total ? -1 : 1;
    if (first->calls != second->calls)
        return first->calls > second->calls ? -1 : 1;
    return strcmp(first->name, second->name);
}

/* The budget leaves the other functions' calls whole, but gives them the dropped ones' time. */
static void add_common_reasons(struct profile *profile)
{
    struct symbols *symbols = &profile->trace->symbols;
    struct name_table dropped = {0};
    for (size_t i = 0; i < symbols->drops.count; i++)
        name_table_number(&dropped, span_of(symbols_label(symbols, symbols->drops.items[i].function)->text));
    size_t count = dropped.names.count;
    bool is_of_two = profile->mode == PROFILE_CALLERS || profile->mode == PROFILE_CALLEES;
    if (profile->doubts_callers && !(profile->reasons & REASON_LOST))
        profile->reasons |= REASON_PARTIAL;
    for (size_t i = 0; i < profile->rows.count; i++) {
        struct profile_row *row = &profile->rows.items[i];
        row->may_have_strangers = profile->doubts_callers;
        row->is_dropped = count && name_table_number(&dropped, span_of(row->name)) < count;
        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
            row->reasons[figure] |=
                profile->reasons &
                (row->is_dropped || is_of_two || figure == FIGURE_SELF ? UINT8_MAX : ~REASON_BUDGET);
        profile->has_suspended_calls |= row->suspended != 0;
    }
    name_table_deinit(&dropped);
}

static void counter(struct profile *profile, struct narrowing *narrowing, const bool *chosen,
                    struct parents *parents, progress_callback *progress)
{
    struct trace *trace = profile->trace;
    struct profile_view view = {
        .sink = {.take = profile->mode == PROFILE_CALLERS || profile->mode == PROFILE_CALLEES ? take_related
                                                                                              : take,
                 .adds_up_time = true},
        .trace = trace,
        .profile = profile,
        .from = narrowing_range(narrowing).from,
        .to = narrowing_range(narrowing).to,
        .switch_id = symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH),
        .chosen = chosen,
        .name_numbers = allocate_zeroed(trace->symbols.id_limit, sizeof *view.name_numbers),
        .parents = parents,
    };
    profile->reasons = (uint8_t)narrowing_replay(narrowing, &view.sink, progress);
    for (size_t i = 0; i < view.own_rows.count; i++)
        id_map_deinit(&view.own_rows.items[i]);
    free(view.own_rows.items);
    id_map_deinit(&view.thread_places);
    free(view.name_numbers);
    free(view.threads.items);
    name_table_deinit(&view.names);
}

void profile_init(struct profile *profile, struct trace *trace, struct narrowing *narrowing,
                  enum profile_mode mode, const bool *chosen, progress_callback *progress)
{
    struct parents parents = {0};
    *profile = (struct profile){.trace = trace, .mode = mode};
    counter(profile, narrowing, chosen, &parents, progress);
    if (parents.has_learned) {
        profile_deinit(profile);
        parents_rewind(&parents);
        *profile = (struct profile){.trace = trace, .mode = mode};
        counter(profile, narrowing, chosen, &parents, progress);
    }
    parents_deinit(&parents);
    add_common_reasons(profile);
    if (profile->rows.count)
        qsort(profile->rows.items, profile->rows.count, sizeof *profile->rows.items, compare_rows);
}

void profile_deinit(struct profile *profile)
{
    for (size_t i = 0; i < profile->rows.count; i++) {
        histogram_deinit(&profile->rows.items[i].durations);
        free(profile->rows.items[i].thread);
    }
    free(profile->rows.items);
}

int trace_require_timed_calls(const struct trace *trace, struct error *error)
{
    if (trace_times_calls(trace))
        return 0;
    return FAIL(error, EINVAL, "%s has no timed calls; record it with function_graph and a real clock",
                trace->name);
}
