#include "analysis/profile_runs.h"

#include <stdio.h>

static uint32_t subject_of(struct profile_runs *runs, const char *name, uint32_t parent, uint32_t depth)
{
    struct run_subject subject = {name_table_number(&runs->names, span_of(name)), parent, depth};
    char key[32];
    snprintf(key, sizeof key, "%x %x %x", subject.name, parent, depth);
    uint32_t number = name_table_number(&runs->keys, span_of(key));
    if (number == runs->subjects.count)
        ARRAY_PUSH(runs->subjects, subject);
    return number;
}

static void add_run(struct profile_runs *runs, bool is_timed, unsigned reasons)
{
    struct profiled_run run = {.is_timed = is_timed};
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        run.marks[figure] = mark_of(figure, reasons);
    ARRAY_PUSH(runs->runs, run);
    runs->has_drops |= (reasons & REASONS_OF_STEPS) != 0;
}

void profile_runs_add(struct profile_runs *runs, const struct profile *profile)
{
    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct profile_row *row = &profile->rows.items[i];
        struct run_sample sample = {
            .subject = subject_of(runs, row->name, 0, 0),
            .run = (uint32_t)runs->runs.count,
            .values = {(int64_t)row->calls, profile_ns(profile, row->total), profile_ns(profile, row->self)},
        };
        for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
            sample.marks[figure] = mark_of(figure, row->reasons[figure]);
        ARRAY_PUSH(runs->samples, sample);
    }
    add_run(runs, trace_times_calls(profile->trace), profile->reasons);
    runs->has_overhead |= profile->has_overhead;
}

void profile_runs_add_tree(struct profile_runs *runs, const struct tree_profile *profile)
{
    ARRAY(uint32_t) path = {0};
    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct tree_row *row = &profile->rows.items[i];
        uint32_t parent = row->depth ? *ARRAY_AT(path, row->depth - 1) : 0;
        struct run_sample sample = {.subject = subject_of(runs, row->name, parent, row->depth),
                                    .run = (uint32_t)runs->runs.count};
        *ARRAY_AT(path, row->depth) = sample.subject;
        for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++) {
            sample.values[figure] = (int64_t)min_u64(row->values[figure], INT64_MAX);
            sample.marks[figure] = row->marks[figure];
        }
        ARRAY_PUSH(runs->samples, sample);
    }
    free(path.items);
    /* A path that has no row may yet have been there, among those that were folded. */
    bool lacks_paths = profile->is_cut || profile->has_other_paths;
    add_run(runs, true, (profile->reasons & ~(unsigned)REASON_OVERHEAD) | (lacks_paths ? REASON_PRUNED : 0));
    runs->are_trees = true;
    runs->has_overhead |= (profile->reasons & REASON_OVERHEAD) != 0;
}

void profile_runs_deinit(struct profile_runs *runs)
{
    free(runs->runs.items);
    free(runs->subjects.items);
    free(runs->samples.items);
    name_table_deinit(&runs->names);
    name_table_deinit(&runs->keys);
}
