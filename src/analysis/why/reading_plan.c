#include "analysis/why/reading_plan.h"

#include "analysis/why/queries.h"

#include <math.h>

/* Each side may have this many records read, or this part of the trace's if that is more. */
#define LEAST_RECORDS 6e6
#define TRACE_PART 32
#define LEAST_SLOW_CALLS 3
#define MOST_SLOW_CALLS 1000
#define RUNS 24

static double allowance(const struct trace *trace)
{
    return fmax(LEAST_RECORDS, (double)trace->records / TRACE_PART);
}

static bool is_small(const struct trace *trace)
{
    return (double)trace->records <= 2 * allowance(trace) || isinf(trace_seek_records(trace));
}

static int compare_hashes(const void *a, const void *b)
{
    uint64_t first = ((const struct weighted_call *)a)->call->hash;
    uint64_t second = ((const struct weighted_call *)b)->call->hash;
    return (first > second) - (first < second);
}

static double cost_of(const struct trace *trace, const struct subject_call *call)
{
    return trace_seek_records(trace) + trace_density(trace) * (double)(call->end - call->start);
}

/* A recursive function's outermost calls may span the whole trace. The slow calls within them say enough. */
static bool is_long_container(const struct trace *trace, const struct call_list *slow, size_t index)
{
    const struct subject_call *outer = slow->all.items[index];
    if (is_small(trace) || outer->is_span || cost_of(trace, outer) <= allowance(trace))
        return false;
    for (size_t i = index + 1; i < slow->all.count; i++) {
        const struct subject_call *inner = slow->all.items[i];
        if (inner->task.id == outer->task.id && inner->task.coroutine == outer->task.coroutine &&
            inner->start >= outer->start && inner->end <= outer->end)
            return true;
    }
    return false;
}

void plan_slow_calls(const struct trace *trace, const struct call_list *slow, double count, size_t certain,
                     struct weighted_calls *chosen)
{
    for (size_t i = 0; i < slow->all.count; i++)
        if (!is_long_container(trace, slow, i))
            ARRAY_PUSH(chosen->all, (struct weighted_call){slow->all.items[i], 1});
    count -= (double)(slow->all.count - chosen->all.count);
    if (chosen->all.count <= certain)
        return;
    struct weighted_call *rest = chosen->all.items + certain;
    size_t most = min_u64(chosen->all.count - certain, MOST_SLOW_CALLS);
    qsort(rest, chosen->all.count - certain, sizeof *rest, compare_hashes);
    size_t taken = 0;
    for (double cost = 0;
         taken < most && (is_small(trace) || taken < LEAST_SLOW_CALLS || cost < allowance(trace)); taken++)
        cost += cost_of(trace, rest[taken].call);
    for (size_t i = 0; i < taken; i++)
        rest[i].weight = (count - (double)certain) / (double)taken;
    chosen->all.count = certain + taken;
}

void plan_usual_calls(const struct trace *trace, const struct call_list *calls, struct weighted_calls *chosen)
{
    double ticks = is_small(trace) ? INFINITY : allowance(trace) / RUNS / trace_density(trace);
    double spent = 0;
    for (size_t run = 0; run < RUNS; run++) {
        /* Runs are taken in a scattered order, since long calls may use up the allowance early. */
        size_t place = run * 7 % RUNS;
        size_t first = calls->all.count * place / RUNS;
        size_t end = calls->all.count * (place + 1) / RUNS;
        if (first == end || (spent > 2 * RUNS * ticks && chosen->all.count >= LEAST_SLOW_CALLS))
            continue;
        uint64_t start = calls->all.items[first]->start;
        for (size_t i = first;
             i < end && (i == first || (double)(calls->all.items[i]->start - start) <= ticks); i++)
            ARRAY_PUSH(chosen->all, (struct weighted_call){calls->all.items[i], 1});
        spent += (double)(chosen->all.items[chosen->all.count - 1].call->end - start);
    }
}
