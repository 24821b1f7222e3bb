/*
 * Each of a cause's blames starts a *chain*. A round makes the account of each chain's thread for the time in
 * which it held up the one before. If that thread was mostly waiting too, the chain goes on to the thread
 * that ended its wait. Threads that only stood in the same line for a lock are passed over.
 */
#include "analysis/why/culprits.h"

#include "analysis/why/queries.h"

#include <math.h>

#define MOST_ROUNDS 12
/* Only the largest causes get culprits, since each round reads parts of the trace again. */
#define MOST_CAUSES 4
#define WAITING_SHARE 0.5
#define DOING_SHARE 0.6

struct chain_link {
    struct task task;
    struct account account;
};

struct blame_chain {
    struct blame next;         /* its task is 0 once the chain has ended */
    uint32_t locking_function; /* in which the thread before waited for a lock, or 0 */
    struct chain_link links[MOST_CULPRITS];
    size_t length;
};

struct chain_search {
    const struct paths *paths;
    struct blame_chain chains[MOST_CAUSES * MOST_BLAMES];
};

static const struct account_cell *main_wait(const struct account *account)
{
    const struct account_cell *best = NULL;
    for (size_t i = 0; i < account->cells.count; i++) {
        const struct account_cell *cell = &account->cells.items[i];
        best = cell->blame.task && (!best || cell->ns > best->ns) ? cell : best;
    }
    return best && best->ns >= WAITING_SHARE * account_total(account) ? best : NULL;
}

static void extend(void *context, const struct account_query *query, const struct task *task,
                   struct account *account)
{
    struct chain_search *search = context;
    struct blame_chain *chain = &search->chains[query->number];
    const struct account_cell *wait = account->has_gap ? NULL : main_wait(account);
    uint32_t function = wait && wait->use == USE_LOCK ? paths_function(search->paths, wait->node) : 0;
    if (wait)
        chain->next = wait->blame;
    if (account->has_gap || (function && function == chain->locking_function)) {
        account_deinit(account);
        return;
    }
    chain->locking_function = function;
    chain->links[chain->length++] = (struct chain_link){*task, *account};
}

static bool run_round(struct ledger_context *context, struct chain_search *search)
{
    struct account_query queries[COUNT_OF(search->chains)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(search->chains); i++) {
        struct blame_chain *chain = &search->chains[i];
        if (chain->next.task && chain->next.range.from < chain->next.range.to &&
            chain->length < MOST_CULPRITS)
            queries[count++] = (struct account_query){chain->next.task, .range = chain->next.range,
                                                      .root = PATH_OF_THREAD, .number = i};
        chain->next.task = 0;
    }
    queries_answer(context, queries, count, extend, search);
    return count;
}

static double time_below(const struct paths *paths, const struct account *account, uint32_t node,
                         enum time_use use)
{
    double ns = 0;
    for (size_t i = 0; i < account->cells.count; i++) {
        const struct account_cell *cell = &account->cells.items[i];
        ns += (use == USE_COUNT || cell->use == use) && paths_lead_to(paths, node, cell->node) ? cell->ns : 0;
    }
    return ns;
}

/* The deepest path with most of the time. Threads of different kinds have none in common, so one kind is
 * chosen. */
static uint32_t main_path(const struct paths *paths, const struct account *all)
{
    AUTO_FREE double *weights = allocate_zeroed(paths_count(paths), sizeof *weights);
    for (size_t i = 0; i < all->cells.count; i++)
        weights[all->cells.items[i].node] += all->cells.items[i].ns;
    double outside = weights[PATH_OF_THREAD];
    paths_add_up(paths, weights);
    uint32_t start = PATH_OF_THREAD;
    for (uint32_t node = PATH_OF_THREAD + 1; node < paths_count(paths); node++)
        if (paths_parent(paths, node) == PATH_OF_THREAD &&
            weights[node] > (start == PATH_OF_THREAD ? outside : weights[start]))
            start = node;
    return paths_descend(paths, weights, start, DOING_SHARE);
}

static void find_use(const struct paths *paths, const struct account *all, struct culprit *culprit)
{
    double whole = time_below(paths, all, culprit->node, USE_COUNT);
    for (enum time_use use = USE_RUNNING; use < USE_COUNT; use++)
        culprit->use =
            time_below(paths, all, culprit->node, use) > WAITING_SHARE * whole ? use : culprit->use;
    double longest = 0;
    for (size_t i = 0; i < all->cells.count; i++) {
        const struct account_cell *cell = &all->cells.items[i];
        if (cell->use == culprit->use && cell->longest > longest &&
            paths_lead_to(paths, culprit->node, cell->node)) {
            longest = cell->longest;
            culprit->call = cell->call;
        }
    }
}

/* Chains that went another way end here. Returns whether any has reached this far. */
static bool sum_up(const struct paths *paths, struct blame_chain *chains, size_t level, bool *are_followed,
                   struct culprit *culprit)
{
    struct account all = {0};
    for (size_t i = 0; i < MOST_BLAMES; i++)
        if ((are_followed[i] &= chains[i].length > level))
            account_add(&all, &chains[i].links[level].account, 1);
    bool is_found = account_total(&all) > 0;
    *culprit = (struct culprit){.node = is_found ? main_path(paths, &all) : PATH_OF_THREAD};
    find_use(paths, &all, culprit);
    account_deinit(&all);
    double most = 0;
    for (size_t i = 0; i < MOST_BLAMES; i++) {
        const struct chain_link *link = &chains[i].links[level];
        double ns = are_followed[i] ? time_below(paths, &link->account, culprit->node, USE_COUNT) : 0;
        if (!(are_followed[i] = ns > 0))
            continue;
        culprit->has_peers |= most > 0 && link->task.id != culprit->task.id;
        culprit->task = ns > most ? link->task : culprit->task;
        most = fmax(most, ns);
    }
    return is_found;
}

void culprits_find(struct ledger_context *context, struct causes *causes)
{
    AUTO_FREE struct chain_search *search = allocate_zeroed(1, sizeof *search);
    search->paths = context->paths;
    size_t count = min_u64(causes->all.count, MOST_CAUSES);
    for (size_t number = 0; number < count; number++) {
        const struct cause *cause = &causes->all.items[number];
        for (size_t i = 0; i < cause->blame_count; i++) {
            struct blame_chain *chain = &search->chains[number * MOST_BLAMES + i];
            chain->next = cause->blames[i];
            chain->locking_function =
                cause->kind == CAUSE_LOCK ? paths_function(context->paths, cause->node) : 0;
        }
    }
    for (int round = 0; round < MOST_ROUNDS && run_round(context, search);)
        round++;
    for (size_t number = 0; number < count; number++) {
        struct cause *cause = &causes->all.items[number];
        bool are_followed[MOST_BLAMES];
        for (size_t i = 0; i < MOST_BLAMES; i++)
            are_followed[i] = true;
        for (struct culprit *culprit = cause->culprits; culprit < cause->culprits + MOST_CULPRITS;
             culprit++) {
            if (!sum_up(context->paths, &search->chains[number * MOST_BLAMES], cause->culprit_count,
                        are_followed, culprit))
                break;
            cause->culprit_count++;
            if (culprit->use != USE_LOCK && culprit->use != USE_WAIT && culprit->use != USE_PREEMPTED)
                break;
        }
    }
    for (size_t i = 0; i < COUNT_OF(search->chains); i++)
        for (size_t level = 0; level < search->chains[i].length; level++)
            account_deinit(&search->chains[i].links[level].account);
}
