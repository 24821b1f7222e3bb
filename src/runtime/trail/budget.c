/*
 * Every traced call costs about the same, so the function with the most calls costs the most, and its calls
 * are also the shortest. To *drop* a function is to stop tracing it.
 *
 * The control thread works in rounds. In each, the program's own CPU time earns credit, and its traced calls
 * spend it. When the credit runs out, the most called functions are dropped. A short burst of calls therefore
 * drops nothing.
 *
 * A process that has forked also drops the functions that other processes have dropped. Otherwise each of
 * many short-lived children would pay to find the same ones.
 */
#include "runtime/trail/budget.h"

#include "base/pages.h"
#include "runtime/core/lock.h"
#include "runtime/hooks/writer.h"
#include "runtime/patch/choice.h"
#include "runtime/patch/modules.h"
#include "runtime/trail/publish.h"
#include "runtime/trail/state.h"

#define SHORTEST_ROUND_NS (5 * NS_PER_MS)
#define LONGEST_ROUND_NS (40 * NS_PER_MS)
/* The credit starts as what the first of these times would earn, and never exceeds what the second would. */
#define FIRST_CREDIT_NS (100 * NS_PER_MS)
#define MOST_CREDIT_NS (500 * NS_PER_MS)
/*
 * The share of the budget to aim for. The calls that stay traced are far apart and meet cold caches, so they
 * cost up to twice the estimate.
 */
#define AIM_PERCENT 55
/*
 * One round cuts the cost by this factor at most, since the program's own time is hard to measure while the
 * hooks' cost hides it.
 */
#define DEEPEST_CUT 8

static struct budget_account *const budget = &trail_state.budget;

struct call_counts {
    uint64_t limit;  /* on the calls of one function */
    uint64_t calls;  /* the sum over the functions within the limit */
    uint32_t beyond; /* how many functions are over it */
    uint32_t *ids;   /* where the next dropped function's id goes */
};

static void take_count(struct site *site, void *context)
{
    uint32_t calls = LOAD(site->calls);
    site->recent_calls =
        site_is_expendable(site) && (int32_t)(calls - site->calls_seen) > 0 ? calls - site->calls_seen : 0;
    site->calls_seen = calls;
    ((struct call_counts *)context)->calls += site->recent_calls;
}

static void add_up(struct site *site, void *context)
{
    struct call_counts *counts = context;
    counts->calls += site->recent_calls <= counts->limit ? site->recent_calls : 0;
    counts->beyond += site->recent_calls > counts->limit;
}

static void drop(struct site *site, void *context)
{
    struct call_counts *counts = context;
    if (site->recent_calls <= counts->limit)
        return;
    choice_step(site, LEVEL_OFF);
    *counts->ids++ = site->function;
}

/*
 * Drops the functions with more than `limit` recent calls, and returns whether there were any. If the catalog
 * has no room to list them, none is dropped.
 */
static bool drop_beyond(uint64_t limit)
{
    struct call_counts counts = {.limit = limit};
    modules_visit_sites(add_up, &counts);
    struct catalog_drops *drops =
        counts.beyond
            ? trail_catalog_reserve(&runtime.trail, sizeof *drops + counts.beyond * sizeof(uint32_t))
            : NULL;
    if (!drops)
        return false;
    *drops = (struct catalog_drops){writer_now(NULL, runtime.functions.instance), process.pid, counts.beyond};
    counts.ids = (uint32_t *)(drops + 1);
    modules_visit_sites(drop, &counts);
    trail_catalog_publish(drops, CATALOG_DROPS);
    return true;
}

/* Finds by bisection the highest limit that leaves at most `allowed_calls`, and drops the functions over it.
 */
static bool drop_down_to(uint64_t allowed_calls)
{
    uint64_t limit = 0;
    for (uint64_t step = UINT64_C(1) << (63 - __builtin_clzll(allowed_calls | 1)); step; step /= 2) {
        struct call_counts trial = {.limit = limit + step};
        modules_visit_sites(add_up, &trial);
        limit += trial.calls <= allowed_calls ? step : 0;
    }
    return drop_beyond(limit);
}

static void count_if_marked(struct site *site, void *marks)
{
    site->recent_calls =
        site_is_expendable(site) && !site->is_dropped && ((const bool *)marks)[site->function];
}

static bool drop_as_others_have(void)
{
    struct cursor entries = trail_catalog(&runtime.trail);
    size_t size = cursor_left(&entries);
    cursor_take(&entries, budget->catalog_seen);
    budget->catalog_seen = size;
    bool *marks = NULL;
    uint32_t type;
    for (struct cursor payload; catalog_next(&entries, &type, &payload);) {
        struct catalog_drops head;
        if (type != CATALOG_DROPS || !cursor_read(&payload, sizeof head, &head) || head.pid == process.pid)
            continue;
        marks = marks ? marks : pages_create(FUNCTION_ID_MASK + 1);
        for (uint32_t id; marks && head.count-- && cursor_read(&payload, sizeof id, &id);)
            marks[id & FUNCTION_ID_MASK] = true;
    }
    if (!marks)
        return false;
    modules_visit_sites(count_if_marked, marks);
    pages_destroy(marks, FUNCTION_ID_MASK + 1);
    return drop_beyond(0);
}

static uint64_t cost_of_a_call_ns(void)
{
    struct function_mode mode = runtime.functions;
    bool is_fast = runtime.has_rseq && mode.instance == TOP_INSTANCE && !mode.profiles &&
                   !mode.records_results && function_settings()->buffer.clock.source == TICKS_CPU &&
                   !top_settings()->traces_stack_use;
    return max_u64(ticks_to_ns(steady_rate(&runtime.clock, 0), call_cost_ticks(is_fast)), 1);
}

static bool run_round(uint32_t parts)
{
    struct call_counts counts = {0};
    modules_visit_sites(take_count, &counts);
    uint64_t now = clock_read(NULL, CLOCK_PROCESS_CPUTIME_ID);
    uint64_t used = excess_over(now, budget->cpu_ns);
    budget->cpu_ns = now;
    if (budget->birth != process.birth) {
        budget->birth = process.birth;
        budget->credit_ns = FIRST_CREDIT_NS * parts / BUDGET_PARTS;
        budget->round_ns = SHORTEST_ROUND_NS;
        budget->catalog_seen = LOAD(runtime.trail.header->catalog_bytes);
        return false;
    }
    uint64_t each = counts.calls ? cost_of_a_call_ns() : 1;
    uint64_t cost = counts.calls * each;
    uint64_t earned = excess_over(used, cost) * parts / BUDGET_PARTS * AIM_PERCENT / 100;
    bool is_over = cost > budget->credit_ns + earned;
    budget->credit_ns =
        min_u64(excess_over(budget->credit_ns + earned, cost), MOST_CREDIT_NS * parts / BUDGET_PARTS);
    budget->round_ns =
        cost > 2 * earned ? SHORTEST_ROUND_NS : min_u64(2 * budget->round_ns, LONGEST_ROUND_NS);
    return is_over && drop_down_to(max_u64(earned, cost / DEEPEST_CUT) / each);
}

uint64_t budget_keep(void)
{
    uint32_t parts = top_settings()->budget;
    if (!parts || !choice_hooks_any() || LOAD(runtime.confined) || LOAD(runtime.clock_lost))
        return 0;
    runtime_lock();
    bool has_dropped = run_round(parts);
    has_dropped |= budget->parent_birth == process.birth && drop_as_others_have();
    uint64_t pause = budget->round_ns;
    runtime_unlock();
    if (has_dropped)
        modules_switch();
    return pause;
}

void budget_after_fork_in_parent(void)
{
    budget->parent_birth = process.birth;
}

static void undo_drop(struct site *site, void *unused)
{
    (void)unused;
    site->stepped_to = LEVEL_TIMED;
}

void budget_reset(void)
{
    budget->birth = 0;
    modules_visit_sites(undo_drop, NULL);
}
