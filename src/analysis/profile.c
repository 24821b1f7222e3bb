#include "analysis/profile.h"

#include "analysis/summary.h"
#include "analysis/value_pass.h"

#include <errno.h>
#include <string.h>

/* A time becomes an estimate once the overhead that it has lost is more than one part in this many of it. */
#define NOTABLE_OVERHEAD_DIVISOR 100

static int compare_rows(const void *a, const void *b)
{
    const struct profile_row *first = a;
    const struct profile_row *second = b;
    if (first->tid != second->tid)
        return first->tid < second->tid ? -1 : 1;
    if (first->total != second->total)
        return first->total > second->total ? -1 : 1;
    if (first->calls != second->calls)
        return first->calls > second->calls ? -1 : 1;
    int order = strcmp(first->name, second->name);
    return order || !first->value ? order : strcmp(first->value, second->value);
}

/* Adds the calls that were only counted, which belong to no thread, caller or time. */
static void add_counts(struct profile_pass *pass)
{
    for (size_t i = 0; i < pass->trace->counts.count; i++) {
        struct file_count count = pass->trace->counts.items[i];
        if (!count.calls)
            continue;
        uint32_t row = profile_pass_row(pass, count.function);
        pass->profile->rows.items[row].calls += count.calls;
    }
    pass->profile->has_counts = pass->trace->counts.count;
}

static void add_coverage(struct profile *profile)
{
    struct symbols *symbols = &profile->trace->symbols;
    struct name_table names = {0};
    ARRAY(struct coverage) by_name = {0};
    for (size_t i = 0; i < symbols->steps.all.count; i++) {
        uint32_t function = symbols->steps.all.items[i].function;
        uint32_t number = name_table_number(&names, span_of(symbols_label(symbols, function)->text));
        struct coverage *coverage = ARRAY_AT(by_name, number);
        *coverage = coverage_worse(*coverage, steps_coverage(&symbols->steps, function));
    }
    for (size_t i = 0; i < profile->rows.count && symbols->steps.reasons; i++) {
        uint32_t number = name_table_number(&names, span_of(profile->rows.items[i].name));
        profile->rows.items[i].coverage = *ARRAY_AT(by_name, number);
    }
    free(by_name.items);
    name_table_deinit(&names);
}

/* Gives each row the reasons that hold for the whole profile. Steps are an exception: a function that kept
 * its records still has all of its calls, and only its self time is affected, by the callees that did not. */
static void add_common_reasons(struct profile *profile, const struct narrowing *narrowing)
{
    bool is_of_pairs = profile->mode == PROFILE_CALLERS || profile->mode == PROFILE_CALLEES;
    if (profile->may_mistake_callers && !(profile->reasons & REASON_LOST))
        profile->reasons |= REASON_PARTIAL;
    profile->knows_off_cpu &= !trace_mixes_switches(profile->trace);
    add_coverage(profile);
    for (size_t i = 0; i < profile->rows.count; i++) {
        struct profile_row *row = &profile->rows.items[i];
        /* The overhead that has left the total may have been taken from time off the CPU. */
        uint64_t unsuspended = excess_over(row->total, row->suspended);
        row->off_cpu.sleeping = min_u64(row->off_cpu.sleeping, unsuspended);
        row->off_cpu.preempted = min_u64(row->off_cpu.preempted, unsuspended - row->off_cpu.sleeping);
        row->may_have_wrong_calls = profile->may_mistake_callers;
        /* A recording's threshold leaves out only calls. */
        unsigned common = row->is_of_spans
                              ? (profile->reasons & ~REASON_THRESHOLD) | narrowing_reasons(narrowing)
                              : profile->reasons;
        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
            bool is_counted =
                figure == FIGURE_CALLS && profile->has_counts && row->coverage.level < LEVEL_OFF;
            row->reasons[figure] |=
                is_of_pairs || figure == FIGURE_SELF ? common : common & ~REASONS_OF_STEPS;
            row->reasons[figure] |= is_counted ? 0 : row->coverage.reasons;
        }
        row->reasons[FIGURE_TOTAL] |=
            row->overhead > row->total / NOTABLE_OVERHEAD_DIVISOR ? REASON_OVERHEAD : 0;
        row->reasons[FIGURE_SELF] |=
            row->self_overhead > row->self / NOTABLE_OVERHEAD_DIVISOR ? REASON_OVERHEAD : 0;
        profile->has_overhead |= row->overhead || row->self_overhead;
        profile->has_suspended_calls |= row->suspended != 0;
    }
}

static void run_pass(struct profile *profile, struct narrowing *narrowing, const bool *chosen,
                     struct parents *parents, progress_callback *progress)
{
    struct profile_pass pass;
    profile_pass_init(&pass, profile, narrowing_range(narrowing), chosen, parents);
    bool is_whole = profile->mode == PROFILE_FUNCTIONS && narrowing_keeps_all(narrowing);
    struct summary summary;
    if (is_whole && summary_init(&summary, profile->trace, progress)) {
        summary_add_to(&summary, &pass);
        summary_deinit(&summary);
    } else {
        profile->reasons = summary_replay(profile->trace, narrowing, &pass.sink, progress) & ~REASON_UNTIMED;
    }
    if (is_whole)
        add_counts(&pass);
    profile_pass_deinit(&pass);
}

static void finish(struct profile *profile, const struct narrowing *narrowing)
{
    add_common_reasons(profile, narrowing);
    if (profile->rows.count)
        qsort(profile->rows.items, profile->rows.count, sizeof *profile->rows.items, compare_rows);
}

void profile_init(struct profile *profile, struct trace *trace, struct narrowing *narrowing,
                  enum profile_mode mode, const bool *chosen, progress_callback *progress)
{
    struct parents parents = {0};
    *profile = (struct profile){.trace = trace, .mode = mode};
    run_pass(profile, narrowing, chosen, &parents, progress);
    /* The first pass may have named callers whose entries are missing. A second pass can then use those
     * names. */
    if (parents.has_learned) {
        profile_deinit(profile);
        parents_rewind(&parents);
        *profile = (struct profile){.trace = trace, .mode = mode};
        run_pass(profile, narrowing, chosen, &parents, progress);
    }
    parents_deinit(&parents);
    finish(profile, narrowing);
}

int profile_init_by_value(struct profile *profile, struct trace *trace, struct narrowing *narrowing,
                          const char *field, progress_callback *progress, struct error *error)
{
    *profile = (struct profile){.trace = trace, .mode = PROFILE_BY_VALUE};
    int result = value_pass_run(profile, narrowing, field, progress, error);
    finish(profile, narrowing);
    return result;
}

void profile_deinit(struct profile *profile)
{
    for (size_t i = 0; i < profile->rows.count; i++) {
        histogram_deinit(&profile->rows.items[i].durations);
        free(profile->rows.items[i].thread);
        free(profile->rows.items[i].value);
    }
    free(profile->rows.items);
}

int trace_require_timed_calls(const struct trace *trace, struct error *error)
{
    if (trace_times_calls(trace))
        return 0;
    return FAIL(error, EINVAL, "%s has no timed calls; record it with function_graph and a real clock",
                trace->name);
}
