/*
 * Findings of one kind in one function make a *group*, whatever their paths. What the large groups leave of a
 * kind makes one more, at the deepest path that has most of it.
 *
 * Every machine interrupts, preempts and pages now and then, and a wait may overrun. So those count only if
 * they recur. Interrupts look like a function that ran for longer, and hit each function in proportion to its
 * time. So that counts only if it is in one place more often than that would explain.
 */
#include "analysis/why/causes.h"

#include <math.h>
#include <string.h>

/* A deeper path explains a cause if it has this share of its time. */
#define EXPLAINING_SHARE 0.7
#define LEAST_GROUP_SHARE 0.05
#define LEAST_LISTED_SHARE 0.03
#define LEAST_OWN_SHARE 0.1
/* A cause is present in a call if it has this much of its extra time. */
#define PRESENT_FRACTION 0.25
#define LEAST_BLAMED_FRACTION 0.02
#define LEAST_BLAMED_SHARE 0.3
#define LEAST_RECURRENCES 3
#define LEAST_PREEMPTIONS 6 /* by what is not traced */
#define COMMON_CALLS 0.2
#define CLEAR_RISE 2.5
/* What recurs must also take this share of the subject's time, or make calls this many times as long. */
#define NOTABLE_SHARE 0.02
#define NOTABLE_MULTIPLE 20
/* A function that has most of the time cannot be told from interrupts by its place, but only by its weight.
 */
#define MOST_OF_THE_TIME 0.5
#define HEAVY_SHARE 0.1
#define CHANCE 0.001

#define NO_CAUSE UINT32_MAX

/* How much of one slow call's extra time a group has. */
struct group_part {
    uint32_t call;
    uint32_t group;
    double fraction;
};

struct finding_group {
    struct cause cause;
    double ns;
    double heaviest_ns;
    uint32_t merged_into; /* plus 1 */
    double most_fraction; /* of one call's extra time */
    bool is_listed;
    double present; /* in how many of the calls that were read */
    double present_weight;
    double blamed_ns;
};

struct grouping {
    const struct paths *paths;
    struct cause_evidence evidence;
    const struct finding *findings;
    size_t count;
    double own_ns;      /* the extra time, less preemptions */
    uint32_t *group_of; /* by finding */
    ARRAY(struct finding_group) groups;
    ARRAY(struct group_part) parts; /* in order of call, and the largest first */
    double *typical_ns;             /* by node: the running time of a typical call in its subtree */
};

static void group_by_function(struct grouping *grouping)
{
    const struct paths *paths = grouping->paths;
    size_t nodes = paths_count(paths);
    AUTO_FREE double *rare_ns = allocate_zeroed(nodes, sizeof *rare_ns);
    AUTO_FREE double *node_ns = allocate_zeroed(nodes * CAUSE_KINDS, sizeof *node_ns);
    memcpy(rare_ns, grouping->evidence.findings->rare_ns, nodes * sizeof *rare_ns);
    paths_add_up(paths, rare_ns);
    struct id_map places = {0};
    for (size_t i = 0; i < grouping->count; i++) {
        const struct finding *finding = &grouping->findings[i];
        bool is_rare = finding->kind == CAUSE_RARE_PATH;
        uint32_t node =
            is_rare ? paths_descend(paths, rare_ns, finding->node, EXPLAINING_SHARE) : finding->node;
        uint32_t key = paths_function(paths, node) * CAUSE_KINDS + finding->kind + 1;
        if (!grouping->groups.count || !id_map_find(&places, key)) {
            id_map_add(&places, key, (uint32_t)grouping->groups.count);
            ARRAY_PUSH(grouping->groups, (struct finding_group){.cause.kind = finding->kind});
        }
        struct finding_group *group =
            &grouping->groups.items[grouping->group_of[i] = id_map_find(&places, key)->value];
        group->ns += finding->ns;
        group->most_fraction = fmax(group->most_fraction, finding->fraction);
        grouping->own_ns += finding->kind == CAUSE_PREEMPTED ? 0 : finding->ns - finding->preempted_ns;
        double ns = node_ns[(size_t)node * CAUSE_KINDS + finding->kind] += finding->ns;
        if (ns <= group->heaviest_ns)
            continue;
        group->heaviest_ns = ns;
        group->cause.node = node;
        group->cause.turns_off_at = is_rare ? finding->node : 0;
    }
    id_map_deinit(&places);
}

/* One rare function may be reached from many places, and each has a slightly different deepest path. */
static void merge_rare_paths(struct grouping *grouping)
{
    const struct paths *paths = grouping->paths;
    struct finding_group *groups = grouping->groups.items;
    struct id_map by_function = {0};
    for (uint32_t i = 0; i < grouping->groups.count; i++)
        if (groups[i].cause.kind == CAUSE_RARE_PATH)
            id_map_add(&by_function, paths_function(paths, groups[i].cause.node) + 1, i);
    for (uint32_t i = 0; i < grouping->groups.count; i++) {
        const struct cause *cause = &groups[i].cause;
        for (uint32_t node = cause->node;
             cause->turns_off_at && node > cause->turns_off_at && !groups[i].merged_into;) {
            node = paths_parent(paths, node);
            const struct id_map_cell *other = id_map_find(&by_function, paths_function(paths, node) + 1);
            if (!other || groups[other->value].merged_into ||
                groups[other->value].ns < groups[i].ns * (1 - EXPLAINING_SHARE))
                continue;
            groups[i].merged_into = other->value + 1;
            groups[other->value].ns += groups[i].ns;
        }
    }
    for (size_t i = 0; i < grouping->count; i++)
        while (groups[grouping->group_of[i]].merged_into)
            grouping->group_of[i] = groups[grouping->group_of[i]].merged_into - 1;
    id_map_deinit(&by_function);
}

/* On a busy machine, preemptions may dwarf what makes a few calls slow on any machine. */
static bool has_share(const struct grouping *grouping, const struct finding_group *group, double share)
{
    return group->ns >= share * grouping->evidence.findings->extra_ns ||
           (group->most_fraction >= PRESENT_FRACTION && group->ns >= LEAST_OWN_SHARE * grouping->own_ns);
}

static void group_remainder(struct grouping *grouping, enum cause_kind kind)
{
    AUTO_FREE double *weights = allocate_zeroed(paths_count(grouping->paths), sizeof *weights);
    struct finding_group remainder = {.cause.kind = kind, .cause.is_scattered = true};
    for (size_t i = 0; i < grouping->count; i++) {
        const struct finding *finding = &grouping->findings[i];
        if (finding->kind != kind)
            continue;
        /* A thread is preempted wherever it happens to be. */
        if (kind != CAUSE_PREEMPTED &&
            has_share(grouping, &grouping->groups.items[grouping->group_of[i]], LEAST_GROUP_SHARE))
            continue;
        grouping->group_of[i] = (uint32_t)grouping->groups.count;
        weights[finding->node] += finding->ns;
        remainder.ns += finding->ns;
    }
    paths_add_up(grouping->paths, weights);
    remainder.cause.node = paths_descend(grouping->paths, weights, grouping->evidence.root, EXPLAINING_SHARE);
    remainder.is_listed = remainder.ns > 0;
    ARRAY_PUSH(grouping->groups, remainder);
}

static int compare_parts(const void *a, const void *b)
{
    const struct group_part *first = a;
    const struct group_part *second = b;
    if (first->call != second->call)
        return first->call < second->call ? -1 : 1;
    if (first->fraction != second->fraction)
        return first->fraction > second->fraction ? -1 : 1;
    return (first->group > second->group) - (first->group < second->group);
}

static void add_up_parts(struct grouping *grouping)
{
    AUTO_FREE size_t *last_part = allocate_zeroed(grouping->groups.count, sizeof *last_part);
    for (size_t i = 0; i < grouping->count; i++) {
        const struct finding *finding = &grouping->findings[i];
        size_t *last = &last_part[grouping->group_of[i]];
        if (!*last || grouping->parts.items[*last - 1].call != finding->call) {
            ARRAY_PUSH(grouping->parts, (struct group_part){finding->call, .group = grouping->group_of[i]});
            *last = grouping->parts.count;
        }
        grouping->parts.items[*last - 1].fraction += finding->fraction;
        grouping->groups.items[grouping->group_of[i]].is_listed = true;
    }
    qsort(grouping->parts.items, grouping->parts.count, sizeof *grouping->parts.items, compare_parts);
    for (size_t i = 0; i < grouping->parts.count; i++) {
        const struct group_part *part = &grouping->parts.items[i];
        struct finding_group *group = &grouping->groups.items[part->group];
        group->present += part->fraction >= PRESENT_FRACTION;
        group->present_weight +=
            part->fraction >= PRESENT_FRACTION ? grouping->evidence.weights[part->call] : 0;
    }
}

static void describe(const struct grouping *grouping, uint32_t number)
{
    struct finding_group *group = &grouping->groups.items[number];
    struct cause *cause = &group->cause;
    uint32_t at = cause->turns_off_at ? cause->turns_off_at : cause->node;
    double longest = 0;
    double at_node = 0;
    uint32_t last_blamed = NO_CAUSE;
    for (size_t i = 0; i < grouping->count; i++) {
        const struct finding *finding = &grouping->findings[i];
        if (grouping->group_of[i] != number)
            continue;
        /* Calls in which it is only noise would water the means down. */
        if (finding->node == at) {
            at_node += finding->ns;
            cause->slow_count += finding->cell.count * finding->fraction;
            cause->slow_ns += finding->cell.ns * finding->fraction;
            cause->calls += finding->fraction;
        }
        if (finding->ns > longest) {
            longest = finding->ns;
            cause->call = finding->cell.call;
        }
        cause->preempted_share += finding->preempted_ns / grouping->evidence.findings->extra_ns;
        group->blamed_ns += finding->cell.blame.task ? finding->ns : 0;
        if (finding->cell.blame.task && finding->fraction >= LEAST_BLAMED_FRACTION &&
            finding->call != last_blamed && cause->blame_count < MOST_BLAMES) {
            cause->blames[cause->blame_count++] = finding->cell.blame;
            last_blamed = finding->call;
        }
    }
    const struct account_cell *typical =
        account_find(grouping->evidence.typical, at, use_of_cause(cause->kind));
    bool has_means = cause->calls > 0 && !group->cause.is_scattered;
    cause->slow_count = has_means ? cause->slow_count / cause->calls : 0;
    cause->slow_ns = has_means ? cause->slow_ns / cause->calls : 0;
    cause->calls = 0;
    for (uint32_t node = cause->node; node > grouping->evidence.root;
         node = paths_parent(grouping->paths, node))
        if (account_find(grouping->evidence.typical, node, USE_RUNNING)->count < UNUSUAL_CALLS)
            cause->unusual_from = node;
    cause->typical_count = typical->count;
    cause->typical_ns = typical->ns;
    cause->has_other_paths = !group->cause.is_scattered && at_node < EXPLAINING_SHARE * group->ns;
    cause->blame_count = group->blamed_ns >= LEAST_BLAMED_SHARE * group->ns ? cause->blame_count : 0;
    cause->share = group->ns / grouping->evidence.findings->extra_ns;
}

/* The chance of `least` or more successes. */
static double binomial_tail(double trials, double least, double chance)
{
    double sum = 0;
    for (long k = lround(least); k <= lround(trials); k++)
        sum += exp(lgamma(trials + 1) - lgamma((double)k + 1) - lgamma(trials - (double)k + 1) +
                   (double)k * log(chance) + (trials - (double)k) * log1p(-chance));
    return sum;
}

/* The share of a typical call's running time that an interrupt would have to hit. */
static double exposure_of(const struct grouping *grouping, const struct finding_group *group)
{
    const struct account *typical = grouping->evidence.typical;
    double ns = group->cause.is_scattered ? grouping->typical_ns[group->cause.node] : 0;
    uint32_t function = paths_function(grouping->paths, group->cause.node);
    for (size_t i = 0; i < typical->cells.count && !group->cause.is_scattered; i++) {
        const struct account_cell *cell = &typical->cells.items[i];
        ns += cell->use == USE_RUNNING && paths_function(grouping->paths, cell->node) == function ? cell->ns
                                                                                                  : 0;
    }
    /* The hooks' own time has been taken out, and can be interrupted too. */
    return fmin(fmax(ns / fmax(grouping->typical_ns[grouping->evidence.root], 1), 0.05), 0.99);
}

static bool is_in_one_place(const struct grouping *grouping, const struct finding_group *group)
{
    double trials = 0;
    for (size_t i = 0; i < grouping->groups.count; i++)
        trials +=
            grouping->groups.items[i].cause.kind == CAUSE_SLOWER ? grouping->groups.items[i].present : 0;
    double exposure = exposure_of(grouping, group);
    /* With many calls, even a slight preference is certain. It must also be a strong one. */
    return group->present / trials >= fmin(2 * exposure, (1 + exposure) / 2) &&
           binomial_tail(trials, group->present, exposure) < CHANCE;
}

static bool is_beyond_chance(const struct grouping *grouping, const struct finding_group *group)
{
    const struct cause *cause = &group->cause;
    const struct cause_evidence *evidence = &grouping->evidence;
    bool is_of_any_machine = cause->kind == CAUSE_SLOWER || cause->kind == CAUSE_PREEMPTED ||
                             cause->kind == CAUSE_FAULTS || cause->kind == CAUSE_QUEUE ||
                             (cause->kind == CAUSE_SLEEP && !cause->call) ||
                             (cause->kind >= CAUSE_SLEEP && cause->typical_count >= 0.5);
    /* No record says whether a sleep overran for lack of a CPU, or because the whole machine stood still. */
    if (cause->kind == CAUSE_OVERSLEPT)
        return evidence->is_asked_for;
    /* Calls whose number varies anyway are a little more common in slow calls, by chance or by selection. */
    if (!evidence->is_asked_for && cause->kind <= CAUSE_MORE_CALLS && cause->typical_count >= COMMON_CALLS)
        return cause->share >= PRESENT_FRACTION ||
               cause->slow_count >= CLEAR_RISE * fmax(cause->typical_count, 1);
    if (evidence->is_asked_for || !is_of_any_machine)
        return true;
    bool is_notable =
        group->ns >= NOTABLE_SHARE * evidence->total_ns ||
        group->ns >= NOTABLE_MULTIPLE * account_total(evidence->typical) * group->present_weight;
    bool is_by_others = cause->kind == CAUSE_PREEMPTED && !cause->blame_count;
    if (group->present < (is_by_others ? LEAST_PREEMPTIONS : LEAST_RECURRENCES) || !is_notable)
        return false;
    return cause->kind != CAUSE_SLOWER || is_in_one_place(grouping, group) ||
           (exposure_of(grouping, group) >= MOST_OF_THE_TIME &&
            group->ns >= HEAVY_SHARE * evidence->total_ns);
}

static int compare_groups(const void *a, const void *b, void *groups)
{
    double first = ((const struct finding_group *)groups)[*(const uint32_t *)a].ns;
    double second = ((const struct finding_group *)groups)[*(const uint32_t *)b].ns;
    if (first != second)
        return first > second ? -1 : 1;
    return *(const uint32_t *)a < *(const uint32_t *)b ? -1 : 1;
}

static void choose(struct grouping *grouping, struct causes *causes)
{
    size_t count = grouping->groups.count;
    AUTO_FREE uint32_t *order = allocate_zeroed(count, sizeof *order);
    AUTO_FREE uint32_t *cause_of = allocate_zeroed(count, sizeof *cause_of);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_groups, grouping->groups.items);
    for (size_t i = 0; i < count; i++) {
        struct finding_group *group = &grouping->groups.items[order[i]];
        cause_of[order[i]] = NO_CAUSE;
        if (!group->is_listed || !has_share(grouping, group, LEAST_LISTED_SHARE))
            continue;
        describe(grouping, order[i]);
        if (!is_beyond_chance(grouping, group)) {
            causes->chance_shares[group->cause.kind] += group->cause.share;
            continue;
        }
        cause_of[order[i]] = (uint32_t)causes->all.count;
        ARRAY_PUSH(causes->all, group->cause);
    }
    for (size_t i = 0; i < grouping->parts.count; i++) {
        const struct group_part *part = &grouping->parts.items[i];
        if (cause_of[part->group] != NO_CAUSE && (!i || part[-1].call != part->call))
            causes->all.items[cause_of[part->group]].calls += grouping->evidence.weights[part->call];
    }
}

void causes_init(struct causes *causes, const struct paths *paths, struct cause_evidence evidence)
{
    *causes = (struct causes){0};
    struct grouping grouping = {paths, evidence, evidence.findings->all.items,
                                .count = evidence.findings->all.count};
    if (!grouping.count)
        return;
    AUTO_FREE uint32_t *group_of = grouping.group_of = allocate_zeroed(grouping.count, sizeof *group_of);
    AUTO_FREE double *typical_ns = grouping.typical_ns =
        allocate_zeroed(paths_count(paths), sizeof *typical_ns);
    for (size_t i = 0; i < evidence.typical->cells.count; i++) {
        const struct account_cell *cell = &evidence.typical->cells.items[i];
        typical_ns[cell->node] += cell->use == USE_RUNNING ? cell->ns : 0;
    }
    paths_add_up(paths, typical_ns);
    group_by_function(&grouping);
    merge_rare_paths(&grouping);
    for (enum cause_kind kind = 0; kind < CAUSE_KINDS; kind++)
        group_remainder(&grouping, kind);
    add_up_parts(&grouping);
    choose(&grouping, causes);
    free(grouping.groups.items);
    free(grouping.parts.items);
}

void causes_deinit(struct causes *causes)
{
    free(causes->all.items);
}
