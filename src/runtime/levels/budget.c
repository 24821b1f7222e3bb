/*
 * In each round, the program's own CPU time earns credit, and its traced calls spend it. When the credit runs
 * out, functions go down (ranking.h). A short burst of calls therefore changes nothing. After each *period*
 * of many rounds, functions go back up if that has left room.
 */
#include "runtime/levels/budget.h"

#include "runtime/levels/ranking.h"
#include "runtime/levels/sample.h"
#include "runtime/levels/steps.h"
#include "shm/settings.h"

/* The credit starts as what the first of these times would earn, and never exceeds what the second would. */
#define FIRST_CREDIT_NS (200 * NS_PER_MS)
#define MOST_CREDIT_NS (500 * NS_PER_MS)
/* After a cut it is this much, or the noise of each short round would cause a further one. */
#define FRESH_CREDIT_NS (40 * NS_PER_MS)
/*
 * The shares of the budget that calls may spend, by level_cost(). The smaller the budget, the further apart
 * are the calls that stay traced. They meet cold caches then, and really cost up to five times as much. So
 * the share grows with each percent of the budget, up to the most, which the requests may always spend.
 */
#define LEAST_AIM_PERCENT 12
#define AIM_FOR_EACH_PERCENT 2
#define MOST_AIM_PERCENT 50
/* Functions go up only while they stay within this share of that, or they would soon go down again. */
#define ROOM_PERCENT 60
#define PERIOD_NS (250 * NS_PER_MS)
#define MOST_DEBT_NS (20 * NS_PER_MS)
/*
 * One round cuts the cost by this factor at most, since the program's own time is hard to measure while the
 * hooks' cost hides it.
 */
#define DEEPEST_CUT 8

static struct budget_account *const account = &levels_state.budget;

static uint64_t share_of(uint64_t ns, uint32_t parts)
{
    return ns * parts / (BUDGET_PARTS / COST_PER_NS);
}

static uint64_t earnings(uint64_t ns, uint32_t parts)
{
    uint64_t aim = LEAST_AIM_PERCENT + AIM_FOR_EACH_PERCENT * parts / (BUDGET_PARTS / 100);
    return share_of(ns, parts) * min_u64(aim, MOST_AIM_PERCENT) / 100;
}

void budget_begin(uint32_t parts)
{
    steps_survey();
    *account = (struct budget_account){.cpu_ns = clock_read(NULL, CLOCK_PROCESS_CPUTIME_ID),
                                       .credit = earnings(FIRST_CREDIT_NS, parts),
                                       .period_began_ns = clock_read(NULL, CLOCK_MONOTONIC)};
}

/* A function that is off has no count, so it has to be tried. */
static bool try_those_that_are_off(uint64_t now_ns)
{
    bool has_tried = false;
    FOR_EACH_FACTS(facts)
    {
        const struct call_facts *caller = steps_only_caller(facts);
        if (facts->level != LEVEL_OFF || !facts->levels || !facts->is_planted ||
            facts->held_until_ns > now_ns || (caller && caller->wanted[CAUSE_BUDGET] == LEVEL_OFF))
            continue;
        steps_raise(facts, CAUSE_BUDGET, facts->levels >> LEVEL_COUNTED & 1 ? LEVEL_COUNTED : LEVEL_TIMED);
        has_tried = true;
    }
    return has_tried;
}

/* Returns whether a function that was off is being tried. */
static bool end_period(struct ranking *ranking, uint64_t now_ns, bool may_raise)
{
    FOR_EACH_FACTS(facts)
    {
        facts->calls = (uint32_t)min_u64(facts->period_calls, UINT32_MAX);
        facts->period_calls = 0;
    }
    ranking->allowed = account->period_earned * ROOM_PERCENT / 100;
    /* Steps cost time too. Until the periods after them have paid for that, there are no steps up. */
    uint64_t own_cpu_ns = clock_read(NULL, CLOCK_THREAD_CPUTIME_ID);
    account->period_cost += excess_over(own_cpu_ns, account->own_cpu_ns) * COST_PER_NS;
    account->own_cpu_ns = own_cpu_ns;
    bool has_room = may_raise && account->period_cost < ranking->allowed;
    account->period_cost =
        min_u64(excess_over(account->period_cost, account->period_earned), MOST_DEBT_NS * COST_PER_NS);
    account->period_earned = 0;
    account->period_began_ns = now_ns;
    if (has_room)
        ranking_raise(ranking, now_ns);
    return has_room && try_those_that_are_off(now_ns);
}

uint64_t budget_time_used(void)
{
    return excess_over(clock_read(NULL, CLOCK_PROCESS_CPUTIME_ID), account->cpu_ns);
}

bool budget_round(uint32_t parts, const struct sample_size *sample)
{
    steps_survey();
    struct ranking ranking = {.cause = CAUSE_BUDGET, .needed_level = 1 << LEVEL_OFF};
    for (enum call_level level = 0; level < LEVEL_COUNT; level++)
        ranking.costs[level] = steps_cost(level);
    uint64_t cost = 0;
    FOR_EACH_FACTS(facts)
    {
        cost += (uint64_t)facts->calls * ranking.costs[facts->level];
        facts->period_calls += facts->calls;
    }
    uint64_t used_ns = budget_time_used();
    uint64_t own_ns = excess_over(used_ns, cost / COST_PER_NS);
    uint64_t earned = earnings(own_ns, parts);
    bool is_over = cost > account->credit + earned;
    account->cpu_ns += used_ns;
    account->credit = min_u64(excess_over(account->credit + earned, cost), earnings(MOST_CREDIT_NS, parts));
    account->period_earned += earned;
    account->period_cost += cost;

    /* The sample is taken while there is still credit, so that it has seen more when that runs out. */
    if (cost > earned) {
        struct sample_size size = sample ? *sample : sample_take();
        ranking.allowed = max_u64(earned, cost / DEEPEST_CUT);
        ranking.allowed_for_requests = share_of(own_ns, parts) * MOST_AIM_PERCENT / 100;
        ranking.unsampled_ns = size.timed_calls ? 0 : used_ns + 1;
    }
    if (is_over) {
        ranking_lower(&ranking);
        account->credit = earnings(FRESH_CREDIT_NS, parts);
    }
    uint64_t now_ns = clock_read(NULL, CLOCK_MONOTONIC);
    bool is_trying = now_ns - account->period_began_ns >= PERIOD_NS && end_period(&ranking, now_ns, !is_over);
    return is_trying || cost > 2 * earned;
}
