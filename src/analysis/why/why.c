#include "analysis/why/why.h"

#include "analysis/profile.h"
#include "analysis/why/culprits.h"
#include "analysis/why/queries.h"
#include "analysis/why/tail.h"
#include "base/text.h"
#include "event/glob_syntax.h"
#include "read/matching.h"

#include <math.h>
#include <string.h>

#define INTERRUPTION_NS 50000
/* If the slow calls have no cause, those that are up to this many times shorter are taken in. */
#define SECOND_LOOK_RATIO 8
/* The worst calls may have much of the extra time, so no sample leaves them out. */
#define CERTAIN_CALLS 4
#define MOST_CERTAIN_CALLS 1000
/* A mean has risen only if by this share, and by this many standard errors. */
#define LEAST_RISE 0.05
#define LEAST_ERRORS 3

/* The accounts of one trace's calls. Those of slow calls are kept apart, and the others added up. */
struct account_batch {
    struct ledger_context context;
    uint32_t root;
    ARRAY(struct account_query) queries;
    ARRAY(const struct subject_call *) calls; /* by a query's number */
    struct account *slow;                     /* likewise, since those are asked for first */
    struct account sum;
    double summed;
    size_t broken; /* how many slow calls lack records */
};

static void ask(struct account_batch *batch, const struct weighted_calls *calls, bool are_slow)
{
    for (size_t i = 0; i < calls->all.count; i++) {
        const struct subject_call *call = calls->all.items[i].call;
        /* A span that was all queue still needs a moment, in which its thread has a record. */
        uint64_t from = call->is_span ? min_u64(call->served_from, excess_over(call->end, 1)) : call->start;
        ARRAY_PUSH(batch->queries, (struct account_query){call->task.id,
                                                          call->is_span ? 0 : call->function,
                                                          {from, call->end},
                                                          batch->root,
                                                          are_slow,
                                                          batch->calls.count});
        ARRAY_PUSH(batch->calls, call);
    }
}

static void take_account(void *context, const struct account_query *query, const struct task *task,
                         struct account *account)
{
    struct account_batch *batch = context;
    const struct subject_call *call = batch->calls.items[query->number];
    if (call->served_from > call->start) {
        struct account_cell *queue = account_cell(account, batch->root, USE_QUEUE);
        queue->longest = queue->ns = (double)(call->served_from - call->start) * batch->context.ns_per_tick;
        queue->count = 1;
        queue->blame = (struct blame){task->id, {call->start, call->served_from}};
    }
    batch->broken += query->is_slow && account->has_gap;
    if (query->is_slow && !account->has_gap) {
        batch->slow[query->number] = *account;
        return;
    }
    if (!account->has_gap) {
        account_add(&batch->sum, account, 1);
        batch->summed++;
    }
    account_deinit(account);
}

/* `mean` receives the mean of the usual calls. It stays empty if none is whole. */
static void batch_init(struct account_batch *batch, struct why *why, struct trace *trace,
                       const struct weighted_calls *slow, const struct call_list *usual, struct account *mean)
{
    *batch = (struct account_batch){
        .root = paths_callee(&why->paths, 0, paths_name_number(&why->paths, why->name)),
        .slow = allocate_zeroed(slow->all.count + 1, sizeof *batch->slow)};
    ledger_context_init(&batch->context, trace, &why->paths);
    struct weighted_calls chosen = {0};
    plan_usual_calls(trace, usual, &chosen);
    ask(batch, slow, true);
    ask(batch, &chosen, false);
    free(chosen.all.items);
    queries_answer(&batch->context, batch->queries.items, batch->queries.count, take_account, batch);
    if (batch->summed > 0)
        account_add(mean, &batch->sum, 1 / batch->summed);
}

static void batch_deinit(struct account_batch *batch)
{
    for (size_t i = 0; i < batch->queries.count; i++)
        if (batch->queries.items[i].is_slow)
            account_deinit(&batch->slow[batch->queries.items[i].number]);
    ledger_context_deinit(&batch->context);
    account_deinit(&batch->sum);
    free(batch->queries.items);
    free(batch->calls.items);
    free(batch->slow);
}

static uint64_t ns_of(const struct trace *trace, uint64_t ticks)
{
    return timeline_duration(&trace->timeline, ticks);
}

static void list_between(struct call_list *list, const struct subject_calls *calls, uint64_t least,
                         uint64_t below)
{
    for (size_t i = 0; i < calls->all.count; i++)
        if (calls->all.items[i].duration >= least && calls->all.items[i].duration < below)
            ARRAY_PUSH(list->all, &calls->all.items[i]);
}

/* The longest first. Returns how many calls they stand for. */
static double list_slow(const struct subjects *subjects, uint64_t threshold, struct call_list *slow)
{
    list_between(slow, &subjects->worst, threshold, UINT64_MAX);
    if (slow->all.count < max_u64(subjects->worst.all.count, CERTAIN_CALLS) ||
        slow->all.count == subjects->durations.count)
        return (double)slow->all.count;
    slow->all.count = CERTAIN_CALLS;
    list_between(slow, &subjects->sample, threshold, slow->all.items[CERTAIN_CALLS - 1]->duration);
    return CERTAIN_CALLS + ldexp((double)(slow->all.count - CERTAIN_CALLS), (int)subjects->halvings);
}

static void find_causes(struct why *why, struct account_batch *batch, struct cause_evidence evidence,
                        struct findings *findings)
{
    evidence.findings = findings;
    evidence.root = batch->root;
    causes_init(&why->causes, &why->paths, evidence);
    findings_deinit(findings);
    culprits_find(&batch->context, &why->causes);
    why->share_reasons |= evidence.typical->reasons;
}

static void note_events(struct why *why, const struct account_batch *batch)
{
    why->tells_running = batch->context.has_switches || batch->context.has_usage;
    why->has_waits = batch->context.has_waits;
}

static void explain_each(struct why *why, const struct account_batch *batch, const struct account *typical)
{
    why->own_causes = allocate_zeroed(why->read.all.count, sizeof *why->own_causes);
    for (size_t i = 0; i < why->read.all.count; i++) {
        struct findings findings = {0};
        if (batch->slow[i].cells.count)
            findings_add(&findings, &why->paths, typical, &batch->slow[i], 0, 1);
        causes_init(
            &why->own_causes[i], &why->paths,
            (struct cause_evidence){&findings, typical, &(double){1}, batch->root, .is_asked_for = true});
        findings_deinit(&findings);
    }
}

static void explain_tail(struct why *why, const struct call_list *usual, double total_ns)
{
    struct account_batch batch;
    struct account typical = {0};
    struct findings findings = {0};
    batch_init(&batch, why, why->trace, &why->read, usual, &typical);
    note_events(why, &batch);
    why->broken_calls = batch.broken;
    size_t whole = 0;
    AUTO_FREE double *weights = allocate_zeroed(why->read.all.count, sizeof *weights);
    for (uint32_t i = 0; i < why->read.all.count && typical.cells.count; i++) {
        weights[i] = why->read.all.items[i].weight;
        whole += batch.slow[i].cells.count != 0;
        why->share_reasons |= batch.slow[i].reasons;
        if (batch.slow[i].cells.count)
            findings_add(&findings, &why->paths, &typical, &batch.slow[i], i, weights[i]);
    }
    if (why->request.is_of_snapshots && typical.cells.count)
        explain_each(why, &batch, &typical);
    if (!typical.cells.count)
        why->verdict = WHY_NO_TYPICAL;
    else if (!whole)
        why->verdict = WHY_NOT_WHOLE;
    find_causes(why, &batch,
                (struct cause_evidence){.typical = &typical,
                                        .weights = weights,
                                        .total_ns = total_ns,
                                        .is_asked_for = why->request.slower_ns},
                &findings);
    batch_deinit(&batch);
    account_deinit(&typical);
}

static void compare_from(struct why *why, struct tail tail, uint64_t threshold)
{
    const struct subjects *subjects = &why->subjects;
    struct call_list slow = {0};
    struct call_list usual = {0};
    struct call_list others = {0};
    double count = subjects->durations.count ? list_slow(subjects, threshold, &slow) : 0;
    if (!(subjects->reasons & REASON_THRESHOLD))
        list_between(&usual, &subjects->sample, 0, min_u64(threshold, tail.fence));
    list_between(&others, &subjects->sample, 0, threshold);
    why->typical_ns = ns_of(why->trace, tail.typical);
    why->slow_calls = (uint64_t)count;
    if (!slow.all.count) {
        why->verdict = subjects->durations.count < (why->request.slower_ns ? 1 : TAIL_LEAST_CALLS)
                           ? WHY_TOO_FEW_CALLS
                           : WHY_NO_TAIL;
    } else {
        double sum = 0;
        for (size_t i = 0; i < slow.all.count; i++)
            sum += (double)slow.all.items[i]->duration;
        why->slow_ns = ns_of(why->trace, (uint64_t)(sum / (double)slow.all.count));
        why->threshold_ns = ns_of(why->trace, threshold);
        /* The user's threshold may lie below the median. */
        if (tail.typical >= threshold && usual.all.count)
            why->typical_ns =
                ns_of(why->trace,
                      histogram_percentile(&subjects->durations,
                                           (unsigned)(500 * usual.all.count / subjects->sample.all.count)));
        plan_slow_calls(why->trace, &slow, count,
                        why->request.is_of_snapshots ? MOST_CERTAIN_CALLS : CERTAIN_CALLS, &why->read);
        if (!usual.all.count)
            why->verdict = WHY_NO_TYPICAL;
        else
            explain_tail(why, &usual, (double)ns_of(why->trace, (uint64_t)tail.total));
        predictors_init(&why->predictors, &why->trace->symbols, &slow, &others);
    }
    free(slow.all.items);
    free(usual.all.items);
    free(others.all.items);
}

static void forget_comparison(struct why *why)
{
    why->read.all.count = 0;
    causes_deinit(&why->causes);
    predictors_deinit(&why->predictors);
    why->causes = (struct causes){0};
    why->predictors = (struct predictors){0};
}

/* A few stalls of the whole machine may tower over the calls that the program itself has made slow. */
static void compare_with_typical(struct why *why)
{
    struct tail tail = tail_of(&why->subjects.durations, why_interruption(why->trace));
    uint64_t asked = ns_to_ticks(why->trace->timeline.rate, why->request.slower_ns);
    compare_from(why, tail, why->request.slower_ns ? asked : tail.threshold);
    if (why->request.slower_ns || why->verdict != WHY_COMPARED || why->causes.all.count)
        return;
    uint64_t lower = max_u64(tail.threshold / SECOND_LOOK_RATIO,
                             max_u64(tail.fence, tail.typical + why_interruption(why->trace)));
    if (lower >= tail.threshold)
        return;
    forget_comparison(why);
    compare_from(why, tail, lower);
}

struct sample_mean {
    double ns;
    double variance; /* of that */
};

static struct sample_mean mean_of(const struct trace *trace, const struct call_list *calls)
{
    double count = (double)calls->all.count;
    struct sample_mean mean = {0};
    for (size_t i = 0; i < calls->all.count; i++)
        mean.ns += (double)ns_of(trace, calls->all.items[i]->duration) / count;
    for (size_t i = 0; i < calls->all.count; i++)
        mean.variance +=
            pow((double)ns_of(trace, calls->all.items[i]->duration) - mean.ns, 2) / count / count;
    return mean;
}

/* The mean of the new calls is taken for one slow call. */
static void explain_regression(struct why *why, const struct call_list *old, const struct call_list *new)
{
    struct account_batch old_batch;
    struct account_batch batch;
    struct account before = {0};
    struct account after = {0};
    struct findings findings = {0};
    batch_init(&old_batch, why, why->request.against.trace, &why->read, old, &before);
    batch_init(&batch, why, why->trace, &why->read, new, &after);
    note_events(why, &batch);
    why->tells_running &= old_batch.context.has_switches || old_batch.context.has_usage;
    why->share_reasons |= after.reasons;
    if (before.cells.count && after.cells.count)
        findings_add(&findings, &why->paths, &before, &after, 0, 1);
    else
        why->verdict = after.cells.count ? WHY_NO_TYPICAL : WHY_NOT_WHOLE;
    find_causes(why, &batch,
                (struct cause_evidence){.typical = &before, .weights = &(double){0}, .is_asked_for = true},
                &findings);
    batch_deinit(&old_batch);
    batch_deinit(&batch);
    account_deinit(&before);
    account_deinit(&after);
}

static int find_subjects(struct why *why, struct why_side side, struct subjects *subjects,
                         struct error *error)
{
    AUTO_FREE char *globs = allocate_zeroed(GLOB_LIST_BYTES, 1);
    AUTO_FREE bool *chosen = allocate_zeroed(side.trace->symbols.id_limit, sizeof *chosen);
    int result = why->request.is_of_snapshots ? trace_require_timed_calls(side.trace, error)
                                              : why_check_trace(side.trace, error);
    if (result == 0)
        result = globs_add(globs, why->request.subject, error);
    if (result == 0 && !*globs)
        result = FAIL(error, EINVAL, "the name of the function is empty");
    if (result == 0)
        result = match_functions(&side.trace->symbols, globs, chosen, error);
    if (result < 0)
        return result;
    subjects_init(subjects, side.trace, side.narrowing, chosen, why->request.slower_ns,
                  why->request.progress);
    why->duration_reasons |= subjects->reasons | (subjects->has_notable_overhead ? REASON_OVERHEAD : 0);
    why->share_reasons |= side.trace->symbols.steps.reasons;
    return 0;
}

static int compare_with_old(struct why *why, struct error *error)
{
    struct subjects old_subjects = {0};
    int result = find_subjects(why, why->request.against, &old_subjects, error);
    struct call_list old = {0};
    struct call_list new = {0};
    list_between(&old, &old_subjects.sample, 0, UINT64_MAX);
    list_between(&new, &why->subjects.sample, 0, UINT64_MAX);
    struct sample_mean before = mean_of(why->request.against.trace, &old);
    struct sample_mean after = mean_of(why->trace, &new);
    why->old_calls = old_subjects.durations.count;
    why->typical_ns = (uint64_t)before.ns;
    why->slow_ns = (uint64_t)after.ns;
    if (!old.all.count || !new.all.count)
        why->verdict = WHY_TOO_FEW_CALLS;
    else if (after.ns - before.ns <=
             fmax(LEAST_RISE * before.ns, LEAST_ERRORS * sqrt(before.variance + after.variance)))
        why->verdict = WHY_NO_TAIL;
    else
        explain_regression(why, &old, &new);
    free(old.all.items);
    free(new.all.items);
    subjects_deinit(&old_subjects);
    return result;
}

/* A glob that selects functions of several names stands for itself. */
static char *name_subject(struct why *why)
{
    const struct subject_calls *calls = &why->subjects.sample;
    const char *name = NULL;
    for (size_t i = 0; i < calls->all.count; i++) {
        const char *label = symbols_label(&why->trace->symbols, calls->all.items[i].function)->text;
        why->is_span |= calls->all.items[i].is_span;
        if (name && strcmp(name, label) != 0)
            return text_escape(why->request.subject);
        name = label;
    }
    return name ? string_copy(name) : text_escape(why->request.subject);
}

int why_init(struct why *why, struct why_side side, struct why_request request, struct error *error)
{
    *why = (struct why){.trace = side.trace, .request = request};
    paths_init(&why->paths);
    if (request.against.trace)
        symbols_pair_builds(&request.against.trace->symbols, &side.trace->symbols);
    int result = find_subjects(why, side, &why->subjects, error);
    if (result < 0)
        return result;
    why->name = name_subject(why);
    if (why->subjects.durations.count)
        why->high_ns = ns_of(why->trace, histogram_percentile(&why->subjects.durations, 990));
    if (request.against.trace)
        return compare_with_old(why, error);
    compare_with_typical(why);
    return 0;
}

void why_deinit(struct why *why)
{
    free(why->name);
    for (size_t i = 0; i < why->read.all.count && why->own_causes; i++)
        causes_deinit(&why->own_causes[i]);
    free(why->own_causes);
    free(why->read.all.items);
    subjects_deinit(&why->subjects);
    paths_deinit(&why->paths);
    causes_deinit(&why->causes);
    predictors_deinit(&why->predictors);
}

uint64_t why_interruption(const struct trace *trace)
{
    return ns_to_ticks(trace->timeline.rate, INTERRUPTION_NS);
}

int why_check_trace(const struct trace *trace, struct error *error)
{
    if (trace_reasons_of_settings(trace) & REASON_THRESHOLD)
        return FAIL(error, EINVAL,
                    "%s was recorded with --thresh, so it has no typical calls to compare with; record with "
                    "--budget instead",
                    trace->name);
    return trace_require_timed_calls(trace, error);
}
