#include "views/profile.h"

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
};

struct tally_view {
    struct sink sink;
    struct trace *trace;
    struct profile *profile;
    uint64_t from;
    uint16_t switch_id;
    uint32_t *row_numbers; /* by function id: row + 1, or 0 */
    struct id_map by_hash; /* from a name's hash, probed upwards, to its row */
    ARRAY(struct thread_usage) threads;
};

static uint32_t add_row(struct tally_view *view, uint32_t function)
{
    const struct label *label = symbols_label(&view->trace->symbols, function);
    uint32_t hash = (uint32_t)hash_bytes(HASH_SEED, label->text, label->length) | 1;
    for (const struct id_map_cell *cell; (cell = id_map_find(&view->by_hash, hash)); hash += 2)
        if (strcmp(view->profile->rows.items[cell->value].name, label->text) == 0)
            return cell->value;
    uint32_t row = (uint32_t)view->profile->rows.count;
    id_map_add(&view->by_hash, hash, row);
    ARRAY_PUSH(view->profile->rows, (struct profile_row){.name = label->text});
    return row;
}

ALWAYS_INLINE uint32_t row_of(struct tally_view *view, uint32_t function)
{
    if (UNLIKELY(function >= view->trace->symbols.id_limit))
        function = 0;
    if (UNLIKELY(!view->row_numbers[function]))
        view->row_numbers[function] = add_row(view, function) + 1;
    return view->row_numbers[function] - 1;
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

static void forget_thread(struct thread_usage *thread)
{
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
        uint32_t row = row_of(view, event->function);
        view->profile->rows.items[row].calls++;
    } else if (event->kind == EVENT_OFF_CPU) {
        off_cpu_add(&ARRAY_AT(view->threads, event->task->index)->off_cpu, event);
        view->profile->knows_off_cpu = true;
    } else if (event->kind == EVENT_RECORD) {
        view->profile->knows_off_cpu |= event->function == view->switch_id;
    } else if (event->kind == EVENT_THREAD_END) {
        forget_thread(ARRAY_AT(view->threads, event->task->index));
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
    uint64_t end = event->time + (event->kind == EVENT_CALL ? event->duration : 0);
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
    uint32_t number = row_of(view, event->function);
    struct usage *usage = usage_of(view, event->task, number);
    if (event->kind == EVENT_ENTRY) {
        if (!usage->open_calls++ && UNLIKELY(view->profile->knows_off_cpu))
            usage->off_cpu_before = off_cpu_at(view, event, event->time);
        return;
    }
    struct profile_row *row = &view->profile->rows.items[number];
    row->calls += !(event->flags & EVENT_NOT_A_CALL);
    row->self += event->self;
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

static int compare_rows(const void *a, const void *b)
{
    const struct profile_row *first = a;
    const struct profile_row *second = b;
    if (first->total != second->total)
        return first->total > second->total ? -1 : 1;
    if (first->calls != second->calls)
        return first->calls > second->calls ? -1 : 1;
    return strcmp(first->name, second->name);
}

void profile_init(struct profile *profile, struct trace *trace, struct narrowing *narrowing,
                  progress_callback *progress)
{
    *profile = (struct profile){0};
    struct tally_view view = {
        .sink = {.take = take},
        .trace = trace,
        .profile = profile,
        .from = narrowing_range(narrowing).from,
        .switch_id = symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH),
        .row_numbers = allocate_zeroed(trace->symbols.id_limit, sizeof *view.row_numbers),
    };
    narrowing_replay(narrowing, &view.sink, progress);
    if (profile->rows.count)
        qsort(profile->rows.items, profile->rows.count, sizeof *profile->rows.items, compare_rows);
    free(view.row_numbers);
    free(view.threads.items);
    id_map_deinit(&view.by_hash);
}

void profile_deinit(struct profile *profile)
{
    free(profile->rows.items);
}
