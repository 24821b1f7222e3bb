/*
 * Each cell of the slow call is set against the same cell of the typical one. Time off the CPU speaks for
 * itself. A function's extra running time is split in two: what its further calls would take at their usual
 * speed, and the rest. The first part is put down to the function above it whose calls have multiplied the
 * most, or else to where the path turns off.
 *
 * On a busy machine, a call that has milliseconds of extra work is preempted because of that work. So the
 * time that other programs took from it then counts with the work.
 */
#include "analysis/why/findings.h"

#include <math.h>

/* A path is rare if typical calls take it less often than this, and this many times less than slow ones. */
#define RARE_CALLS 0.05
#define RARE_RATIO 4
/* Fewer further calls than by this ratio are no explanation. */
#define LEAST_MULTIPLE 1.25
/* From this ratio on they are all of it, unless each call has also slowed down by the second. */
#define CLEAR_MULTIPLE 2
#define CLEAR_SLOWDOWN 2.5
/* Once the hooks' cost is out, a call's own time is known to no better than this. */
#define LEAST_SLOWDOWN_NS 100
/* Smaller parts of the extra time are not told apart by path. */
#define LEAST_FRACTION 0.002
/* The scheduler lets a thread run for about this long, at least, before another gets its turn. */
#define TIME_SLICE_NS 1e6

/* What is known of a running cell, from those of its callers and its callees. */
struct lineage {
    uint32_t rare_from;  /* the node at which its path turns off, or 0 */
    double multiple;     /* of its calls, against a typical call's */
    uint32_t multiplier; /* the node on its path with the greatest multiple against its own caller's */
    double step;
    uint32_t looped; /* likewise, among its callees */
    double looped_step;
};

/* Until they are scaled, its findings are as large as they were measured. */
struct call_comparison {
    struct findings *findings;
    const struct paths *paths;
    const struct account *typical;
    struct account *slow;
    size_t first;
    struct id_map places; /* from a node and a kind to one of its findings */
    double least_ns;
};

static const enum time_use uses[CAUSE_KINDS] = {
    [CAUSE_FAULTS] = USE_FAULTS, [CAUSE_PREEMPTED] = USE_PREEMPTED, [CAUSE_SLEEP] = USE_SLEEP,
    [CAUSE_LOCK] = USE_LOCK,     [CAUSE_WAIT] = USE_WAIT,           [CAUSE_SUSPENDED] = USE_SUSPENDED,
    [CAUSE_QUEUE] = USE_QUEUE,   [CAUSE_OVERSLEPT] = USE_OVERSLEPT};

enum time_use use_of_cause(enum cause_kind kind)
{
    return uses[kind];
}

static enum cause_kind cause_of_use(enum time_use use)
{
    enum cause_kind kind = CAUSE_FAULTS;
    while (kind + 1 < CAUSE_KINDS && uses[kind] != use)
        kind++;
    return kind;
}

static double excess_of(const struct call_comparison *comparison, const struct account_cell *cell)
{
    return cell->ns - account_find(comparison->typical, cell->node, cell->use)->ns;
}

static struct account_cell *most_excessive(const struct call_comparison *comparison)
{
    struct account_cell *best = comparison->slow->cells.items;
    for (struct account_cell *cell = best;
         cell < comparison->slow->cells.items + comparison->slow->cells.count; cell++)
        best = cell->use == USE_RUNNING && excess_of(comparison, cell) > excess_of(comparison, best) ? cell
                                                                                                     : best;
    return best;
}

/* What only the thread's usage shows is taken to have happened where the most extra time is. */
static void place_usage(const struct call_comparison *comparison)
{
    struct account *slow = comparison->slow;
    for (double left = slow->unplaced_ns - comparison->typical->unplaced_ns; left > comparison->least_ns;) {
        struct account_cell *cell = most_excessive(comparison);
        double ns = fmin(left, excess_of(comparison, cell));
        if (ns <= comparison->least_ns)
            break;
        cell->ns -= ns;
        account_cell(slow, cell->node, slow->unplaced_use)->ns += ns;
        left -= ns;
    }
    double faults = slow->unplaced_faults - comparison->typical->unplaced_faults;
    struct account_cell *cell = most_excessive(comparison);
    double ns = excess_of(comparison, cell);
    if (faults <= 0 || ns <= 0)
        return;
    ns = time_of_faults(faults, ns);
    cell->ns -= ns;
    cell = account_cell(slow, cell->node, USE_FAULTS);
    cell->ns += ns;
    cell->count += slow->unplaced_faults;
}

static void note(struct call_comparison *comparison, enum cause_kind kind, uint32_t node, double ns)
{
    struct findings *findings = comparison->findings;
    uint32_t key = node * CAUSE_KINDS + kind + 1;
    if (ns <= 0)
        return;
    if (!id_map_find(&comparison->places, key)) {
        id_map_add(&comparison->places, key, (uint32_t)(findings->all.count - comparison->first));
        ARRAY_PUSH(findings->all,
                   (struct finding){.kind = kind,
                                    .node = node,
                                    .cell = *account_find(comparison->slow, node, uses[kind])});
    }
    findings->all.items[comparison->first + id_map_find(&comparison->places, key)->value].ns += ns;
}

/* A running cell comes after that of its caller, and the root's is the first. */
static void trace_lineages(const struct call_comparison *comparison, struct lineage *lineages)
{
    struct account *slow = comparison->slow;
    /* The subject's own calls multiply if it is recursive. */
    uint32_t root = slow->cells.items[0].node;
    double multiple =
        slow->cells.items[0].count / fmax(account_find(comparison->typical, root, USE_RUNNING)->count, 1);
    lineages[0] = (struct lineage){.multiple = multiple, .multiplier = root, .step = fmax(multiple, 1)};
    for (size_t i = 1; i < slow->cells.count; i++) {
        const struct account_cell cell = slow->cells.items[i];
        if (cell.use != USE_RUNNING)
            continue;
        struct lineage *caller =
            &lineages[account_find(slow, paths_parent(comparison->paths, cell.node), USE_RUNNING) -
                      slow->cells.items];
        double usual = account_find(comparison->typical, cell.node, USE_RUNNING)->count;
        struct lineage *own = &lineages[i];
        *own = (struct lineage){caller->rare_from, .multiplier = caller->multiplier, .step = caller->step};
        if (!own->rare_from && usual < RARE_CALLS && cell.count >= RARE_RATIO * usual)
            own->rare_from = cell.node;
        if (own->rare_from)
            continue;
        own->multiple = cell.count / usual;
        double step = own->multiple / caller->multiple;
        if (step > own->step) {
            own->multiplier = cell.node;
            own->step = step;
        }
        if (step >= CLEAR_MULTIPLE && step > caller->looped_step) {
            caller->looped = cell.node;
            caller->looped_step = step;
        }
    }
}

/* Returns the part that lies on a rare path. */
static double note_calls(struct call_comparison *comparison, uint32_t multiplier, double ns)
{
    bool is_rare = account_find(comparison->typical, multiplier, USE_RUNNING)->count < UNUSUAL_CALLS &&
                   account_find(comparison->slow, multiplier, USE_RUNNING)->count <= 1;
    note(comparison, is_rare ? CAUSE_RARE_PATH : CAUSE_MORE_CALLS, multiplier, ns);
    return is_rare ? ns : 0;
}

/* Likewise. */
static double explain_running(struct call_comparison *comparison, const struct account_cell *cell,
                              const struct lineage *lineage, double excess)
{
    if (lineage->rare_from) {
        note(comparison, CAUSE_RARE_PATH, lineage->rare_from, excess);
        return excess;
    }
    double usual = cell->ns - excess;
    double expected = usual * lineage->multiple;
    double of_calls = lineage->multiple >= LEAST_MULTIPLE ? fmin(expected - usual, excess) : 0;
    if (lineage->multiple >= CLEAR_MULTIPLE &&
        cell->ns < CLEAR_SLOWDOWN * expected + LEAST_SLOWDOWN_NS * cell->count)
        of_calls = excess;
    double rare = of_calls > 0 ? note_calls(comparison, lineage->multiplier, of_calls) : 0;
    /* A loop's own time grows with the calls that it makes. */
    double of_loop = lineage->looped ? fmin(excess - of_calls, expected * (lineage->looped_step - 1)) : 0;
    if (of_loop > 0)
        rare += note_calls(comparison, lineage->looped, of_loop);
    double rest = excess - of_calls - of_loop;
    note(comparison, CAUSE_SLOWER,
         rest >= comparison->least_ns ? cell->node : comparison->slow->cells.items[0].node, rest);
    return rare;
}

static bool is_work(enum time_use use)
{
    return use == USE_RUNNING || use == USE_FAULTS;
}

static double extra_work(const struct call_comparison *comparison)
{
    double ns = 0;
    for (size_t i = 0; i < comparison->slow->cells.count; i++) {
        const struct account_cell *cell = &comparison->slow->cells.items[i];
        ns += is_work(cell->use) ? fmax(excess_of(comparison, cell), 0) : 0;
    }
    return ns;
}

/* The part of a cell's extra time in which the call was preempted from extra work. */
static double preempted_from_work(const struct call_comparison *comparison, const struct account_cell *cell)
{
    const struct account_cell *running = account_find(comparison->slow, cell->node, USE_RUNNING);
    if (cell->use != USE_PREEMPTED || cell->blame.task || excess_of(comparison, running) <= 0)
        return 0;
    return fmax(excess_of(comparison, cell), 0) * excess_of(comparison, running) / running->ns;
}

/* How many times as long preemption has made the extra work. */
static double stretch_of_work(const struct call_comparison *comparison)
{
    double work = extra_work(comparison);
    double preempted = 0;
    for (size_t i = 0; i < comparison->slow->cells.count && work >= TIME_SLICE_NS; i++)
        preempted += preempted_from_work(comparison, &comparison->slow->cells.items[i]);
    return preempted > 0 ? 1 + preempted / work : 1;
}

void findings_add(struct findings *findings, const struct paths *paths, const struct account *typical,
                  struct account *slow, uint32_t call, double weight)
{
    double extra = account_total(slow) - account_total(typical);
    if (!findings->rare_ns)
        findings->rare_ns = allocate_zeroed(paths_count(paths), sizeof *findings->rare_ns);
    if (extra <= 0)
        return;
    struct call_comparison comparison = {
        findings, paths, typical, slow, findings->all.count, .least_ns = extra * LEAST_FRACTION};
    place_usage(&comparison);
    slow->unplaced_ns = slow->unplaced_faults = 0;
    AUTO_FREE struct lineage *lineages = allocate_zeroed(slow->cells.count, sizeof *lineages);
    trace_lineages(&comparison, lineages);
    /* What the slow call has saved elsewhere is taken from all of its findings alike. */
    double gross = 0;
    for (size_t i = 0; i < slow->cells.count; i++)
        gross += fmax(excess_of(&comparison, &slow->cells.items[i]), 0);
    double scale = weight * extra / gross;
    double stretch = stretch_of_work(&comparison);
    for (size_t i = 0; i < slow->cells.count; i++) {
        const struct account_cell *cell = &slow->cells.items[i];
        double excess = excess_of(&comparison, cell);
        excess -= stretch > 1 ? preempted_from_work(&comparison, cell) : 0;
        if (excess > 0 && cell->use == USE_RUNNING)
            findings->rare_ns[cell->node] +=
                scale * stretch * explain_running(&comparison, cell, &lineages[i], excess);
        else if (excess > 0)
            note(&comparison, cause_of_use(cell->use), cell->node, excess);
    }
    for (size_t i = comparison.first; i < findings->all.count; i++) {
        struct finding *finding = &findings->all.items[i];
        finding->call = call;
        if (is_work(uses[finding->kind])) {
            finding->preempted_ns = finding->ns * (stretch - 1) * scale;
            finding->ns *= stretch;
        }
        finding->fraction = finding->ns / gross;
        finding->ns *= scale;
    }
    findings->extra_ns += weight * extra;
    id_map_deinit(&comparison.places);
}

void findings_deinit(struct findings *findings)
{
    free(findings->all.items);
    free(findings->rare_ns);
}
