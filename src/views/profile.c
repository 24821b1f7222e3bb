#include "views/profile.h"
#include "base/name_table.h"

/* Calls without an entry are told from the calls nested in them by time. This many stretches are kept apart.
 */
#define STRETCH_LIMIT 16

/* Time already counted towards one function's total, in calls that began at `start` or later. */
struct stretch {
    uint64_t start;
    uint64_t counted;
};

struct stretches {
    size_t count;
    struct stretch items[STRETCH_LIMIT];
};

/* One function in one thread. */
struct usage {
    uint32_t open_calls;
    struct off_cpu_time off_cpu_before; /* the thread's, when the outermost of them began */
    struct stretch recent;              /* since the last call without an entry */
    struct stretches *earlier;          /* NULL until there is such a call */
};

struct thread_usage {
    struct id_map places; /* from row + 1 */
    ARRAY(struct usage) usages;
    struct off_cpu_history off_cpu;
    struct id_map own_rows; /* for PROFILE_PER_THREAD: from a name + 1 to its row */
};

struct tally_view {
    struct sink sink;
    struct trace *trace;
    struct profile *profile;
    uint64_t from;
    uint16_t switch_id;
    const bool *chosen;
    uint32_t *name_numbers;  /* by function id: plus 1, or 0 */
    struct name_table names; /* but for PROFILE_PER_THREAD, a name's number is its row */
    ARRAY(struct thread_usage) threads;
};

static uint32_t add_row(struct tally_view *view, uint32_t function)
{
    ARRAY_PUSH(view->profile->rows,
               (struct profile_row){.name = symbols_label(&view->trace->symbols, function)->text});
    return (uint32_t)view->profile->rows.count - 1;
}

static uint32_t own_row(struct tally_view *view, const struct event *event, uint32_t name)
{
    struct id_map *rows = &ARRAY_AT(view->threads, event->task->index)->own_rows;
    if (!id_map_find(rows, name + 1))
        id_map_add(rows, name + 1, add_row(view, event->function));
    return id_map_find(rows, name + 1)->value;
}

ALWAYS_INLINE uint32_t row_of(struct tally_view *view, const struct event *event)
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

ALWAYS_INLINE struct usage *usage_of(struct tally_view *view, const struct task *task, uint32_t row)
{
    struct thread_usage *thread = ARRAY_AT(view->threads, task->index);
    const struct id_map_cell *place = id_map_find(&thread->places, row + 1);
    if (LIKELY(place))
        return &thread->usages.items[place->value];
    id_map_add(&thread->places, row + 1, (uint32_t)thread->usages.count);
    ARRAY_PUSH(thread->usages, (struct usage){0});
    return &thread->usages.items[thread->usages.count - 1];
}

static void forget_thread(struct tally_view *view, const struct task *task)
{
    struct thread_usage *thread = ARRAY_AT(view->threads, task->index);
    for (const struct id_map_cell *cell = thread->own_rows.cells;
         cell && cell < thread->own_rows.cells + thread->own_rows.capacity; cell++) {
        if (cell->id) {
            view->profile->rows.items[cell->value].tid = task->tid;
            view->profile->rows.items[cell->value].thread = string_copy(task->name);
        }
    }
    id_map_deinit(&thread->own_rows);
    for (size_t i = 0; i < thread->usages.count; i++)
        free(thread->usages.items[i].earlier);
    free(thread->usages.items);
    free(thread->off_cpu.marks.items);
    id_map_deinit(&thread->places);
    *thread = (struct thread_usage){0};
}

static void push_stretch(struct stretches *stretches, struct stretch stretch)
{
    if (stretches->count == STRETCH_LIMIT) {
        stretches->items[0].counted += stretches->items[1].counted;
        memmove(stretches->items + 1, stretches->items + 2, (--stretches->count - 1) * sizeof stretch);
    }
    stretches->items[stretches->count++] = stretch;
}

/* What a call whose entry was not seen adds to the total: calls nested in it have been counted already. */
static uint64_t uncounted_time(struct usage *usage, uint64_t start, uint64_t duration)
{
    if (!usage->earlier)
        usage->earlier = allocate_zeroed(1, sizeof *usage->earlier);
    struct stretches *earlier = usage->earlier;
    if (usage->recent.counted)
        push_stretch(earlier, usage->recent);
    usage->recent = (struct stretch){0};
    uint64_t nested = 0;
    while (earlier->count && earlier->items[earlier->count - 1].start >= start)
        nested += earlier->items[--earlier->count].counted;
    push_stretch(earlier, (struct stretch){start, max_u64(duration, nested)});
    return excess_over(duration, nested);
}

static void take_other(struct tally_view *view, const struct event *event)
{
    if (event->kind == EVENT_FUNCTION) {
        uint32_t row = row_of(view, event);
        view->profile->rows.items[row].calls++;
    } else if (event->kind == EVENT_OFF_CPU) {
        off_cpu_add(&ARRAY_AT(view->threads, event->task->index)->off_cpu, event);
        view->profile->knows_off_cpu = true;
    } else if (event->kind == EVENT_RECORD) {
        view->profile->knows_off_cpu |= event->function == view->switch_id;
    } else if (event->kind == EVENT_THREAD_END) {
        forget_thread(view, event->task);
    }
}

static struct off_cpu_time off_cpu_at(const struct tally_view *view, const struct event *event, uint64_t time)
{
    return off_cpu_until(&view->threads.items[event->task->index].off_cpu, time);
}

/* `counted` is what the call adds to the total. */
static void split_time(const struct tally_view *view, const struct usage *usage, const struct event *event,
                       uint64_t counted, struct profile_row *row)
{
    uint64_t end = event_end(event);
    bool was_entered = event->kind == EVENT_EXIT && !(event->flags & EVENT_ENTRY_UNSEEN);
    struct off_cpu_time before =
        was_entered ? usage->off_cpu_before : off_cpu_at(view, event, excess_over(end, event->duration));
    struct off_cpu_time after = off_cpu_at(view, event, end);
    uint64_t sleeping = min_u64(after.sleeping - before.sleeping, counted);
    row->off_cpu.sleeping += sleeping;
    row->off_cpu.preempted += min_u64(after.preempted - before.preempted, counted - sleeping);
}

static void take(struct sink *sink, const struct event *event)
{
    struct tally_view *view = (struct tally_view *)sink;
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
    if (LIKELY(!(event->flags & (EVENT_INEXACT | EVENT_NOT_A_CALL))))
        spread_add(&row->durations, event->duration);
    if (UNLIKELY(event->flags & EVENT_ENTRY_UNSEEN)) {
        uint64_t duration = min_u64(event->duration, excess_over(event->time, view->from));
        uint64_t counted = usage->open_calls ? 0 : uncounted_time(usage, event->time - duration, duration);
        row->total += counted;
        split_time(view, usage, event, counted, row);
        return;
    }
    usage->open_calls -= event->kind == EVENT_EXIT && usage->open_calls;
    if (usage->open_calls)
        return;
    row->total += event->duration;
    if (UNLIKELY(view->profile->knows_off_cpu))
        split_time(view, usage, event, event->duration, row);
    if (!usage->recent.counted)
        usage->recent.start = event->kind == EVENT_CALL ? event->time : event->time - event->duration;
    usage->recent.counted += event->duration;
}

static bool is_chosen(const struct tally_view *view, uint32_t function)
{
    return function < view->trace->symbols.id_limit && view->chosen[function];
}

static uint32_t caller_of(const struct tally_view *view, const struct event *event)
{
    return event->kind == EVENT_FUNCTION
               ? symbols_locate_caller(&view->trace->symbols, event->task->image, event->caller).function
               : event->parent;
}

static void take_related(struct sink *sink, const struct event *event)
{
    struct tally_view *view = (struct tally_view *)sink;
    struct event related = *event;
    if (event->kind <= EVENT_FUNCTION) {
        uint32_t caller = caller_of(view, event);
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

void profile_init(struct profile *profile, struct trace *trace, struct narrowing *narrowing,
                  enum profile_mode mode, const bool *chosen, progress_callback *progress)
{
    *profile = (struct profile){.trace = trace, .mode = mode};
    struct tally_view view = {
        .sink = {.take = mode == PROFILE_CALLERS || mode == PROFILE_CALLEES ? take_related : take},
        .trace = trace,
        .profile = profile,
        .from = narrowing_range(narrowing).from,
        .switch_id = symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH),
        .chosen = chosen,
        .name_numbers = allocate_zeroed(trace->symbols.id_limit, sizeof *view.name_numbers),
    };
    narrowing_replay(narrowing, &view.sink, progress);
    if (profile->rows.count)
        qsort(profile->rows.items, profile->rows.count, sizeof *profile->rows.items, compare_rows);
    free(view.name_numbers);
    free(view.threads.items);
    name_table_deinit(&view.names);
}

void profile_deinit(struct profile *profile)
{
    for (size_t i = 0; i < profile->rows.count; i++) {
        spread_deinit(&profile->rows.items[i].durations);
        free(profile->rows.items[i].thread);
    }
    free(profile->rows.items);
}
