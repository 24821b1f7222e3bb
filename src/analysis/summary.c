#include "analysis/summary.h"

#include <string.h>

/* A summary keeps no long calls if they are more than this. */
#define MOST_LONG_CALLS 500000

/* A row's exactly timed calls in a worker's earlier intervals. */
struct earlier_calls {
    uint64_t count;
    uint64_t most;
};

/* One worker's share of the intervals. */
struct share {
    struct profile_pass pass; /* first, for its sink */
    struct profile profile;
    ARRAY(struct earlier_calls) earlier; /* by row */
    struct stored longest;
    struct long_calls long_calls;
    void (*add_to_rows)(struct sink *sink, const struct event *event);
    size_t most_long_calls;
};

/* What a summary depends on, besides the trace's file. */
struct question {
    char kind[8];
    uint64_t interval_records;
    uint64_t keeps_overhead;
    struct file_calibration calibration;
};

static void take(struct sink *sink, const struct event *event)
{
    struct share *share = (struct share *)sink;
    long_calls_take(&share->long_calls, event, share->most_long_calls);
    share->add_to_rows(sink, event);
}

static void end_interval(struct sink *sink, size_t interval)
{
    struct share *share = (struct share *)sink;
    profile_pass_forget_stacks(&share->pass);
    for (size_t i = 0; i < share->profile.rows.count; i++) {
        struct profile_row *row = &share->profile.rows.items[i];
        /* Which worker gets the next interval must not matter. */
        row->unsampled = 0;
        struct earlier_calls *earlier = ARRAY_AT(share->earlier, i);
        if (row->durations.count == earlier->count)
            continue;
        stored_put(&share->longest, interval);
        stored_put(&share->longest, row->function);
        stored_put(&share->longest, row->durations.most);
        *earlier = (struct earlier_calls){row->durations.count, max_u64(earlier->most, row->durations.most)};
        row->durations.most = 0;
    }
}

static void add_rows(struct profile_pass *pass, const struct profile *from)
{
    for (size_t i = 0; i < from->rows.count; i++) {
        const struct profile_row *part = &from->rows.items[i];
        uint32_t number = profile_pass_row(pass, part->function);
        struct profile_row *row = &pass->profile->rows.items[number];
        row->calls += part->calls;
        row->total += part->total;
        row->self += part->self;
        row->overhead += part->overhead;
        row->self_overhead += part->self_overhead;
        row->off_cpu.sleeping += part->off_cpu.sleeping;
        row->off_cpu.preempted += part->off_cpu.preempted;
        row->suspended += part->suspended;
        histogram_merge(&row->durations, &part->durations);
        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
            row->reasons[figure] |= part->reasons[figure];
        row->has_untimed_calls |= part->has_untimed_calls;
        row->is_of_spans |= part->is_of_spans;
    }
    pass->profile->knows_off_cpu |= from->knows_off_cpu;
}

void summary_add_to(const struct summary *summary, struct profile_pass *pass)
{
    add_rows(pass, &summary->profile);
    pass->profile->reasons = summary->profile.reasons;
}

static void gather(struct summary *summary, struct share *shares, unsigned count)
{
    struct profile_pass whole;
    profile_pass_init(&whole, &summary->profile, ALL_TIME, NULL, NULL);
    for (struct share *share = shares; share < shares + count; share++) {
        for (size_t i = 0; i < share->profile.rows.count; i++)
            share->profile.rows.items[i].durations.most = ARRAY_AT(share->earlier, i)->most;
        add_rows(&whole, &share->profile);
        ARRAY_APPEND(summary->long_calls.calls, share->long_calls.calls.items, share->long_calls.calls.count);
        summary->long_calls.is_incomplete |= share->long_calls.is_incomplete;
        ARRAY_APPEND(summary->longest.bytes, share->longest.bytes.items, share->longest.bytes.count);
    }
    for (uint32_t function = 0; function < whole.trace->symbols.id_limit; function++) {
        bool has_row = false;
        for (unsigned i = 0; i < count; i++)
            has_row |= shares[i].pass.name_numbers[function];
        if (has_row)
            ARRAY_PUSH(summary->functions,
                       (struct summary_function){function, profile_pass_row(&whole, function)});
    }
    long_calls_finish(&summary->long_calls, MOST_LONG_CALLS);
    profile_pass_deinit(&whole);
}

/* Returns whether the intervals have added up. If not, the summary is as it was. */
static bool add_up_intervals(struct summary *summary, progress_callback *progress)
{
    struct trace *trace = summary->profile.trace;
    pthread_mutex_t labels_lock = PTHREAD_MUTEX_INITIALIZER;
    struct interval_work work = {.workers =
                                     index_is_off() ? 1 : intervals_workers(&summary->intervals, trace),
                                 .end_interval = end_interval,
                                 .progress = progress};
    AUTO_FREE struct sink **sinks = work.sinks = allocate_zeroed(work.workers, sizeof *sinks);
    AUTO_FREE struct share *shares = allocate_zeroed(work.workers, sizeof *shares);
    for (unsigned i = 0; i < work.workers; i++) {
        shares[i].profile.trace = trace;
        profile_pass_init(&shares[i].pass, &shares[i].profile, ALL_TIME, NULL, NULL);
        shares[i].pass.labels_lock = &labels_lock;
        shares[i].most_long_calls = 2 * MOST_LONG_CALLS / work.workers;
        sinks[i] = &shares[i].pass.sink;
        shares[i].add_to_rows = sinks[i]->take;
        sinks[i]->take = take;
    }
    bool adds_up = intervals_replay(&summary->intervals, trace, &work);
    if (adds_up) {
        gather(summary, shares, work.workers);
        summary->profile.reasons = work.reasons & ~REASON_UNTIMED;
    }
    for (unsigned i = 0; i < work.workers; i++) {
        profile_pass_deinit(&shares[i].pass);
        profile_deinit(&shares[i].profile);
        free(shares[i].earlier.items);
        free(shares[i].long_calls.calls.items);
        free(shares[i].longest.bytes.items);
    }
    return adds_up;
}

bool summary_init(struct summary *summary, struct trace *trace, progress_callback *progress)
{
    /* The estimates for untimed calls start afresh at each checkpoint, so even a plain pass must know the
     * checkpoints. */
    if (!index_is_possible(trace) || trace->shown_from.count || (index_is_off() && !trace->expects_untimed))
        return false;
    struct question question = {"summary", trace->interval_records, trace->keeps_overhead,
                                trace->calibration};
    struct stored stored = {0};
    bool is_kept = store_read(trace, &question, sizeof question, &stored) &&
                   summary_decode(summary, trace, stored_cursor(&stored));
    if (!is_kept) {
        *summary = (struct summary){.profile.trace = trace};
        intervals_init(&summary->intervals, trace, progress);
        if (!add_up_intervals(summary, progress)) {
            summary->intervals.starts.count = 1;
            add_up_intervals(summary, progress);
        }
        stored.bytes.count = 0;
        summary_encode(summary, &stored);
        store_write(trace, &question, sizeof question, &stored);
    }
    free(stored.bytes.items);
    return true;
}

bool summary_init_unshown(struct summary *summary, struct trace *trace, progress_callback *progress)
{
    struct symbols *symbols = &trace->symbols;
    bool had_unpaired = symbols->has_unpaired;
    AUTO_FREE struct label *labels = allocate_zeroed(symbols->id_limit, sizeof *labels);
    memcpy(labels, symbols->labels, symbols->id_limit * sizeof *labels);
    bool is_made = summary_init(summary, trace, progress);
    memcpy(symbols->labels, labels, symbols->id_limit * sizeof *labels);
    symbols->has_unpaired = had_unpaired;
    return is_made;
}

void summary_deinit(struct summary *summary)
{
    profile_deinit(&summary->profile);
    free(summary->functions.items);
    free(summary->long_calls.calls.items);
    free(summary->intervals.starts.items);
    free(summary->longest.bytes.items);
}

/* Where a time off the CPU ends, and so how long it is, may depend on any of the thread's records. */
static bool wants_long_calls(const struct trace *trace, const struct narrowing *narrowing)
{
    struct time_range range = narrowing_range(narrowing);
    bool has_values =
        symbols_have_signatures(&trace->symbols) || (info_options(&trace->info) & OPTION_GRAPH_RETADDR);
    return narrowing_least_ticks(narrowing) >= LONG_CALL_TICKS && !range.from && range.to == UINT64_MAX &&
           index_serves(trace) && !trace->expects_untimed &&
           !symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH) && !has_values;
}

unsigned summary_replay(struct trace *trace, struct narrowing *narrowing, struct sink *sink,
                        progress_callback *progress)
{
    struct summary summary;
    if (!wants_long_calls(trace, narrowing) || !summary_init_unshown(&summary, trace, progress))
        return narrowing_replay(narrowing, sink, progress);
    unsigned reasons = summary.long_calls.is_incomplete
                           ? narrowing_replay(narrowing, sink, progress)
                           : long_calls_replay(&summary.long_calls, narrowing, sink, progress);
    summary_deinit(&summary);
    return reasons;
}

/* Returns false if a row is shared by a chosen function and another. */
static bool choose_rows(const struct summary *summary, const bool *chosen, unsigned *reasons)
{
    *reasons = 0;
    for (size_t i = 0; i < summary->functions.count; i++) {
        const struct profile_row *row = &summary->profile.rows.items[summary->functions.items[i].row];
        if (chosen[summary->functions.items[i].function] != chosen[row->function])
            return false;
        if (chosen[row->function])
            *reasons |= (row->reasons[FIGURE_DURATIONS] & ~REASON_UNTIMED) |
                        (row->has_untimed_calls ? REASON_UNTIMED : 0);
    }
    return true;
}

static int compare_longest_first(const void *a, const void *b)
{
    return (*(const uint64_t *)a < *(const uint64_t *)b) - (*(const uint64_t *)a > *(const uint64_t *)b);
}

bool *summary_find_slowest(const struct summary *summary, const bool *chosen, size_t count, unsigned *reasons)
{
    size_t intervals = summary->intervals.starts.count;
    if (!choose_rows(summary, chosen, reasons))
        return NULL;
    /* These are 1 more than the ticks, or 0 for an interval that has no such call. */
    AUTO_FREE uint64_t *longest = allocate_zeroed(intervals, sizeof *longest);
    for (struct cursor rest = stored_cursor(&summary->longest); cursor_left(&rest);) {
        uint64_t interval = stored_take(&rest);
        uint64_t function = stored_take(&rest);
        uint64_t ticks = stored_take(&rest);
        if (interval >= intervals || function >= summary->profile.trace->symbols.id_limit)
            return NULL;
        longest[interval] = max_u64(longest[interval], chosen[function] ? ticks + 1 : 0);
    }
    /* The `count` intervals with the longest calls have that many calls between them. */
    AUTO_FREE uint64_t *ranked = allocate_zeroed(intervals, sizeof *ranked);
    memcpy(ranked, longest, intervals * sizeof *ranked);
    qsort(ranked, intervals, sizeof *ranked, compare_longest_first);
    uint64_t least = count <= intervals ? ranked[count - 1] : 0;
    bool *wanted = allocate_zeroed(intervals, sizeof *wanted);
    for (size_t i = 0; i < intervals; i++)
        wanted[i] = longest[i] && longest[i] >= least;
    return wanted;
}
