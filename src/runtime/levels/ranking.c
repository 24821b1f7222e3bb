/*
 * A function's *weight* is its duration times the square of the number of calls that it contains, so the
 * short and the innermost are the lightest. Its *score* is its weight divided by its number of calls, which
 * is what it costs. Each level has a *bar*, which is the least score that a function needs to stay at that
 * level. Bisections find the lowest bars that keep within the limit:
 *
 * - If counting every call would leave a good part of the limit, nothing goes off, and the untimed functions
 *   are those within a fixed range below the timed ones.
 * - Otherwise the timed functions come first, with most of the limit. What they leave goes to the untimed and
 * the counted ones, whose bars are a fixed range apart.
 *
 * A function never goes below one that only it calls. So it weighs more than that one, which keeps
 * an event loop up with its requests, and when it does go down, it takes that one along. A *rare* callee is
 * the exception: an interpreter's dispatcher is far too hot to keep, and must not take down the few requests
 * that pass through it.
 */
#include "runtime/levels/ranking.h"

#include "runtime/levels/steps.h"

/* Scores are logarithms, with this many steps to each doubling. */
#define SCORE_STEP_BITS 4
#define SCORE_MIDDLE (64 << SCORE_STEP_BITS)
#define HIGHEST_BAR (4 * SCORE_MIDDLE)
#define UNTIMED_RANGE (3 << SCORE_STEP_BITS)
#define COUNTED_RANGE (12 << SCORE_STEP_BITS)
#define COUNTS_PERCENT 75
#define TIMED_PERCENT 85
/* No function is worth a step that has fewer calls than the first, or costs under this part of the limit. */
#define FEWEST_CALLS 8
#define SMALLEST_PART 512
/* A function that costs much will be in the next sample, so it waits for that this many times. */
#define MOST_REPRIEVES 3
/* Chains of only callers are followed this far. */
#define LONGEST_CHAIN 64

/* A callee is rare if its caller has this many times its calls. */
#define RARE_CALLEE 32

/* The requests are taken to be this many of the best scores, of those that cost this part of the limit. */
#define REQUEST_FUNCTIONS 8
#define REQUEST_PART 16

#define UNRANKED 0

struct level_plan {
    const struct ranking *ranking;
    bool raises;
    uint32_t bars[LEVEL_OFF];
};

static uint32_t logarithm(uint64_t value)
{
    unsigned top = 63 - (unsigned)__builtin_clzll(value | 1);
    return top << SCORE_STEP_BITS | (uint32_t)(value << (63 - top) << 1 >> (64 - SCORE_STEP_BITS));
}

static bool may_move(const struct ranking *ranking, const struct call_facts *facts)
{
    return facts->levels & ranking->needed_level;
}

static void weigh(const struct ranking *ranking)
{
    FOR_EACH_FACTS(facts)
    {
        uint64_t ns = facts->mean_ns ? facts->mean_ns : ranking->unsampled_ns / max_u64(facts->calls, 1);
        uint64_t calls = min_u64(facts->nested, INT16_MAX) + 1;
        facts->weight = (min_u64(ns, UINT32_MAX) + 1) * calls * calls;
    }
    FOR_EACH_FACTS(facts)
    {
        /* Each link adds enough to tell the scores apart, so that a chain of wrappers goes down from within.
         */
        const struct call_facts *callee = facts;
        for (int link = 0; link < LONGEST_CHAIN; link++) {
            struct call_facts *caller = steps_only_caller(callee);
            uint64_t least = min_u64(callee->weight, UINT64_MAX / 2) / 8 * 9 + 8;
            if (!caller || caller->weight >= least)
                break;
            caller->weight = least;
            callee = caller;
        }
    }
}

static uint32_t score_of(const struct call_facts *facts)
{
    return facts->calls ? SCORE_MIDDLE + logarithm(facts->weight) - logarithm(facts->calls) : HIGHEST_BAR;
}

/* The nearest that the function may have at `level` or below, or else the lowest that it may have. */
static enum call_level allowed_level(const struct call_facts *facts, enum call_level level)
{
    unsigned lower = (unsigned)facts->levels >> level << level;
    return lower ? __builtin_ctz(lower) : 31 - __builtin_clz(facts->levels);
}

static enum call_level level_in(const struct level_plan *plan, const struct call_facts *facts)
{
    if (facts->score == UNRANKED)
        return facts->level;
    enum call_level level = LEVEL_TIMED;
    while (level < LEVEL_OFF && facts->score < plan->bars[level])
        level++;
    /* A step that saves nothing is not taken. */
    if (level == LEVEL_UNTIMED && plan->ranking->costs[level] == plan->ranking->costs[LEVEL_TIMED])
        level = LEVEL_COUNTED;
    if (!plan->raises)
        return max_u64(allowed_level(facts, level), facts->level);
    for (enum step_cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (cause != plan->ranking->cause && (facts->levels >> facts->wanted[cause] & 1))
            level = max_u64(level, facts->wanted[cause]);
    return min_u64(allowed_level(facts, level), facts->level);
}

static uint64_t cost_of(const struct level_plan *plan)
{
    uint64_t cost = 0;
    FOR_EACH_FACTS(facts)
    if (facts->calls && may_move(plan->ranking, facts))
        cost += (uint64_t)facts->calls * plan->ranking->costs[level_in(plan, facts)];
    return cost;
}

typedef void bar_setter(uint32_t bars[LEVEL_OFF], uint32_t bar);

static void keep_all_counts(uint32_t bars[LEVEL_OFF], uint32_t bar)
{
    bars[LEVEL_TIMED] = bar;
    bars[LEVEL_UNTIMED] = (uint32_t)excess_over(bar, UNTIMED_RANGE);
    bars[LEVEL_COUNTED] = 0;
}

static void keep_only_timed(uint32_t bars[LEVEL_OFF], uint32_t bar)
{
    bars[LEVEL_TIMED] = bars[LEVEL_UNTIMED] = bars[LEVEL_COUNTED] = bar;
}

static void share_the_rest(uint32_t bars[LEVEL_OFF], uint32_t bar)
{
    bars[LEVEL_UNTIMED] = bar + COUNTED_RANGE;
    bars[LEVEL_COUNTED] = bar;
}

static void find_bars(struct level_plan *plan, bar_setter *set, uint64_t allowed)
{
    uint32_t bar = 0;
    for (uint32_t step = HIGHEST_BAR / 2; step; step /= 2) {
        set(plan->bars, bar + step - 1);
        bar += cost_of(plan) > allowed ? step : 0;
    }
    set(plan->bars, bar);
}

static uint32_t functions_at_or_above(const struct ranking *ranking, uint32_t bar)
{
    uint32_t count = 0;
    FOR_EACH_FACTS(facts)
    count += facts->score >= bar && facts->level == LEVEL_TIMED &&
             (uint64_t)facts->calls * ranking->costs[LEVEL_TIMED] >= ranking->allowed / REQUEST_PART;
    return count;
}

/* The bar for LEVEL_TIMED need never be higher than this. */
static uint32_t bar_of_requests(struct level_plan *plan)
{
    if (plan->raises || !plan->ranking->allowed_for_requests)
        return HIGHEST_BAR;
    uint32_t bar = 0;
    for (uint32_t step = HIGHEST_BAR / 2; step; step /= 2)
        bar += functions_at_or_above(plan->ranking, bar + step) >= REQUEST_FUNCTIONS ? step : 0;
    find_bars(plan, keep_only_timed, plan->ranking->allowed_for_requests);
    return (uint32_t)max_u64(bar, plan->bars[LEVEL_TIMED]);
}

/* Sets `planned` for every function that may move. */
static void make_plan(struct level_plan *plan)
{
    const struct ranking *ranking = plan->ranking;
    uint32_t requests = bar_of_requests(plan);
    keep_all_counts(plan->bars, HIGHEST_BAR);
    if (plan->raises || cost_of(plan) <= ranking->allowed * COUNTS_PERCENT / 100) {
        find_bars(plan, keep_all_counts, ranking->allowed);
        plan->bars[LEVEL_TIMED] = (uint32_t)min_u64(plan->bars[LEVEL_TIMED], requests);
    } else {
        find_bars(plan, keep_only_timed, ranking->allowed * TIMED_PERCENT / 100);
        plan->bars[LEVEL_TIMED] = (uint32_t)min_u64(plan->bars[LEVEL_TIMED], requests);
        find_bars(plan, share_the_rest, ranking->allowed);
    }
    FOR_EACH_FACTS(facts)
    if (may_move(ranking, facts))
        facts->planned = level_in(plan, facts);
}

static void take_callees_along(const struct ranking *ranking)
{
    bool has_changed = true;
    for (int pass = 0; pass < LONGEST_CHAIN && has_changed; pass++) {
        has_changed = false;
        FOR_EACH_FACTS(facts)
        {
            const struct call_facts *caller = steps_only_caller(facts);
            /* The levels that the option light or the user has chosen bind no callee. */
            if (!caller || !may_move(ranking, facts) || !may_move(ranking, caller) ||
                (caller->planned == caller->level && caller->wanted[ranking->cause] < caller->level))
                continue;
            enum call_level level = allowed_level(facts, caller->planned);
            has_changed |= level > facts->planned;
            facts->planned = max_u64(facts->planned, level);
        }
    }
}

static void free_rare_callees(void)
{
    FOR_EACH_FACTS(facts)
    {
        const struct call_facts *caller = steps_only_caller(facts);
        if (caller && caller->calls / RARE_CALLEE > facts->calls)
            facts->caller = MANY_CALLERS;
    }
}

void ranking_lower(const struct ranking *ranking)
{
    free_rare_callees();
    weigh(ranking);
    FOR_EACH_FACTS(facts)
    {
        bool is_worth_it =
            may_move(ranking, facts) && facts->calls >= FEWEST_CALLS &&
            (uint64_t)facts->calls * ranking->costs[facts->level] >= ranking->allowed / SMALLEST_PART;
        if (is_worth_it && !facts->mean_ns && !ranking->unsampled_ns && facts->reprieves < MOST_REPRIEVES) {
            facts->reprieves++;
            facts->calls = 0;
            is_worth_it = false;
        }
        facts->score = is_worth_it ? score_of(facts) : UNRANKED;
    }
    make_plan(&(struct level_plan){.ranking = ranking});
    /* Going off spoils a count for good, so it waits for a round in which the function was only counted. */
    FOR_EACH_FACTS(facts)
    if (may_move(ranking, facts) && facts->planned == LEVEL_OFF && facts->level < LEVEL_COUNTED)
        facts->planned = allowed_level(facts, LEVEL_COUNTED);
    take_callees_along(ranking);
    FOR_EACH_FACTS(facts)
    if (may_move(ranking, facts) && facts->planned > facts->level)
        steps_lower(facts, ranking->cause, facts->planned);
}

void ranking_raise(const struct ranking *ranking, uint64_t now_ns)
{
    weigh(ranking);
    FOR_EACH_FACTS(facts)
    {
        bool is_free = may_move(ranking, facts) && facts->wanted[ranking->cause] != LEVEL_TIMED &&
                       facts->level != LEVEL_OFF && facts->held_until_ns <= now_ns;
        facts->score = is_free ? score_of(facts) : UNRANKED;
    }
    make_plan(&(struct level_plan){.ranking = ranking, .raises = true});
    take_callees_along(ranking);
    FOR_EACH_FACTS(facts)
    if (facts->score != UNRANKED && facts->planned < facts->level)
        steps_raise(facts, ranking->cause, facts->planned);
}
