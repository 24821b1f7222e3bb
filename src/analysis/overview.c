#include "analysis/overview.h"

#include "base/name_table.h"
#include "base/text.h"
#include "read/caveats.h"
#include "read/census.h"

#include <inttypes.h>
#include <string.h>

#define MOST_NAMED 8
/* A suspend's length and the wall clock are read a moment apart, so a difference below this is no step. */
#define LEAST_STEP_NS NS_PER_MS

#define SORT(array, compare)                                                                                 \
    ((array).count ? qsort((array).items, (array).count, sizeof *(array).items, compare) : (void)0)

static int compare_numbers(uint64_t first, uint64_t second)
{
    return (first > second) - (first < second);
}

struct thread_collector {
    struct overview *overview;
    struct id_map places; /* by the id in the sync record */
};

static void merge_thread(struct overview_thread *into, const struct overview_thread *other)
{
    if (other->first_time < into->first_time && (*other->first_name || !*into->first_name))
        memcpy(into->first_name, other->first_name, sizeof into->first_name);
    into->first_time = min_u64(into->first_time, other->first_time);
    if (*other->name && (other->named_at >= into->named_at || !*into->name)) {
        into->named_at = other->named_at;
        memcpy(into->name, other->name, sizeof into->name);
    }
    into->pid = into->pid ? into->pid : other->pid;
}

static void visit_run(void *context, const struct sync_payload *sync)
{
    struct thread_collector *collector = context;
    struct overview_thread seen = {
        .pid = sync->pid, .tid = sync->tid, .first_time = sync->time, .named_at = sync->time};
    memcpy(seen.first_name, sync->name, sizeof seen.first_name);
    memcpy(seen.name, sync->name, sizeof seen.name);
    const struct id_map_cell *place = id_map_find(&collector->places, sync->thread);
    if (place) {
        merge_thread(&collector->overview->threads.items[place->value], &seen);
        return;
    }
    id_map_add(&collector->places, sync->thread, (uint32_t)collector->overview->threads.count);
    ARRAY_PUSH(collector->overview->threads, seen);
}

static int compare_by_tid(const void *a, const void *b)
{
    const struct overview_thread *first = a;
    const struct overview_thread *second = b;
    return first->tid != second->tid ? compare_numbers(first->tid, second->tid)
                                     : compare_numbers(first->first_time, second->first_time);
}

static int compare_by_pid(const void *a, const void *b)
{
    const struct overview_thread *first = a;
    const struct overview_thread *second = b;
    return first->pid != second->pid ? compare_numbers(first->pid, second->pid) : compare_by_tid(a, b);
}

/*
 * A thread has a second id in the runs that a collector writes for it. It also gets a new one at an exec, and
 * for what it records while libc takes it down. Only the kernel's ids stay the same.
 */
static bool is_same_thread(const struct overview_thread *earlier, const struct overview_thread *later)
{
    return earlier->tid == later->tid && (earlier->pid == later->pid || !earlier->pid || !later->pid);
}

static void find_threads(struct overview *overview)
{
    struct thread_collector collector = {.overview = overview};
    census_visit_runs(overview->trace, visit_run, &collector);
    id_map_deinit(&collector.places);
    SORT(overview->threads, compare_by_tid);
    struct overview_thread *threads = overview->threads.items;
    size_t kept = 0;
    for (size_t i = 0; i < overview->threads.count; i++) {
        if (kept && is_same_thread(&threads[kept - 1], &threads[i]))
            merge_thread(&threads[kept - 1], &threads[i]);
        else
            threads[kept++] = threads[i];
    }
    overview->threads.count = kept;
    SORT(overview->threads, compare_by_pid);
    for (size_t i = 0; i < kept && threads[0].pid; i++)
        overview->processes += !i || threads[i].pid != threads[i - 1].pid;
}

static void find_span(struct overview *overview)
{
    struct trace *trace = overview->trace;
    struct timeline *timeline = &trace->timeline;
    struct time_range span = overview->span =
        (struct time_range){replay_first_time(trace), replay_last_time(trace)};
    overview->duration_ns = excess_over(timeline_ns(timeline, span.to), timeline_ns(timeline, span.from));
    wall_span_init(&overview->wall, trace, span);
    const struct file_epoch *epochs = timeline->epochs.items;
    for (size_t i = 1; i < timeline->epochs.count; i++) {
        int64_t step_ns = (int64_t)((uint64_t)epochs[i].to_unix_ns - (uint64_t)epochs[i - 1].to_unix_ns -
                                    epochs[i].suspended_ns);
        step_ns = step_ns > -(int64_t)LEAST_STEP_NS && step_ns < (int64_t)LEAST_STEP_NS ? 0 : step_ns;
        if (epochs[i].from > span.from && epochs[i].from <= span.to && (step_ns || epochs[i].suspended_ns))
            ARRAY_PUSH(overview->breaks,
                       (struct clock_break){epochs[i].from, epochs[i].suspended_ns, step_ns});
    }
}

static int compare_modules(const void *a, const void *b)
{
    const struct overview_module *first = a;
    const struct overview_module *second = b;
    return first->traceable != second->traceable ? compare_numbers(second->traceable, first->traceable)
                                                 : strcmp(first->module->name, second->module->name);
}

/* Answers whether the path is new to the table. */
static bool add_path(struct name_table *paths, const char *path)
{
    size_t count = paths->names.count;
    return name_table_number(paths, span_of(path)) == count;
}

static void find_modules(struct overview *overview)
{
    const struct symbols *symbols = &overview->trace->symbols;
    struct name_table paths = {0};
    /* The module that names the spans is made up, and comes last. */
    for (size_t i = 0; i < symbols->modules.count - symbols->has_spans; i++) {
        const struct symbol_module *module = &symbols->modules.items[i];
        struct overview_module counts = {module, 0, 0};
        for (uint32_t at = 0; at < module->head.function_count; at++) {
            counts.traceable += module->functions[at].traceable;
            counts.unnamed += module->functions[at].traceable && !module_function_has_name(module, at);
        }
        if (counts.traceable && !(module->head.flags & MODULE_IS_SCRIPT)) {
            ARRAY_PUSH(overview->modules, counts);
            add_path(&paths, module->strings + module->head.path);
        }
    }
    SORT(overview->modules, compare_modules);
    /* One process may pass over a module that another has traced. */
    for (size_t i = 0; i < symbols->passed_over.count; i++)
        if (add_path(&paths, symbols->passed_over.items[i].path))
            ARRAY_PUSH(overview->untraced, &symbols->passed_over.items[i]);
    name_table_deinit(&paths);
}

static void add_lack(struct overview *overview, enum lack_kind kind, char *sentence)
{
    ARRAY_PUSH(overview->lacks, (struct lack){kind, sentence});
}

static void find_missing_records(struct overview *overview)
{
    const struct trace *trace = overview->trace;
    if (trace->lost)
        add_lack(overview, LACK_LOST,
                 string_format("%" PRIu64
                               " records (%.1f%%) were overwritten or dropped before they were saved",
                               trace->lost,
                               100 * (double)trace->lost / ((double)trace->lost + (double)trace->records)));
    char *sentence = caveat_of_file(trace);
    if (sentence)
        add_lack(overview, trace->source->first_damage != UINT64_MAX ? LACK_DAMAGED : LACK_CUT, sentence);
    if (trace_reasons_of_settings(trace) & REASON_THRESHOLD) {
        AUTO_FREE char *threshold = text_of_duration(trace->info.thresh_ns);
        add_lack(overview, LACK_THRESHOLD,
                 string_format("calls of under %s were left out by --thresh", threshold));
    }
    if (trace_is_graph(trace) && trace->info.max_graph_depth)
        add_lack(overview, LACK_DEPTH,
                 string_format("calls below a depth of %u were left out by --max-graph-depth",
                               trace->info.max_graph_depth));
    if (!trace_has_durations(trace))
        add_lack(overview, LACK_DURATIONS, string_copy("the clock 'counter' gives no times, only an order"));
    AUTO_FREE char *steps = steps_summary(&trace->symbols.steps, LEVEL_UNTIMED);
    if (steps)
        add_lack(overview, LACK_STEPS, string_format("%s; 'ftrail report --steps' lists them", steps));
}

static void find_missing_code(struct overview *overview)
{
    char names[1024] = "";
    size_t count = overview->untraced.count;
    for (size_t i = 0; i < min_u64(count, MOST_NAMED); i++)
        text_append(names, sizeof names, ", ", overview->untraced.items[i]->name);
    AUTO_FREE char *more =
        count > MOST_NAMED ? string_format(" and %zu more", count - MOST_NAMED) : string_copy("");
    if (count)
        add_lack(overview, LACK_UNTRACED,
                 string_format("%s%s %s not traced, so time there counts as the callers' own", names, more,
                               count == 1 ? "was" : "were"));
    *names = '\0';
    uint64_t unnamed = 0;
    for (size_t i = 0, named = 0; i < overview->modules.count; i++) {
        const struct overview_module *counts = &overview->modules.items[i];
        unnamed += counts->unnamed;
        if (counts->unnamed && named++ <= MOST_NAMED)
            text_append(names, sizeof names, ", ", named <= MOST_NAMED ? counts->module->name : "...");
    }
    if (unnamed)
        add_lack(overview, LACK_NAMES,
                 string_format("%" PRIu64
                               " function%s no name, in %s; 'ftrail symbolize' looks for debug files",
                               unnamed, unnamed == 1 ? " has" : "s have", names));
}

/* A caveat_callback has no context, so this holds it while caveats_of_content() runs. */
static _Thread_local struct overview *collecting;

static void collect_caveat(const char *sentence)
{
    add_lack(collecting, LACK_OTHER, string_copy(sentence));
}

void overview_init(struct overview *overview, struct trace *trace)
{
    *overview = (struct overview){.trace = trace};
    find_span(overview);
    find_threads(overview);
    find_modules(overview);
    for (size_t i = 0; i < trace->counts.count; i++)
        overview->counted_calls += trace->counts.items[i].calls;
    bool is_whole = trace->has_end && trace->source->first_damage == UINT64_MAX;
    overview->quality =
        mark_of(FIGURE_CALLS, trace_reasons_of_settings(trace) | (trace->lost ? REASON_LOST : 0) |
                                  (is_whole ? 0 : REASON_PARTIAL));
    find_missing_records(overview);
    find_missing_code(overview);
    collecting = overview;
    caveats_of_content(trace, collect_caveat);
    collecting = NULL;
}

void overview_deinit(struct overview *overview)
{
    for (size_t i = 0; i < overview->lacks.count; i++)
        free(overview->lacks.items[i].sentence);
    free(overview->lacks.items);
    free(overview->untraced.items);
    free(overview->modules.items);
    free(overview->threads.items);
    free(overview->breaks.items);
    wall_span_deinit(&overview->wall);
}

const char *lack_kind_name(enum lack_kind kind)
{
    static const char *const names[LACK_KINDS] = {
        [LACK_LOST] = "lost",           [LACK_CUT] = "cut",           [LACK_DAMAGED] = "damaged",
        [LACK_THRESHOLD] = "threshold", [LACK_DEPTH] = "depth",       [LACK_DURATIONS] = "durations",
        [LACK_STEPS] = "steps",         [LACK_UNTRACED] = "untraced", [LACK_NAMES] = "unnamed",
        [LACK_OTHER] = "other",
    };
    return names[kind];
}
