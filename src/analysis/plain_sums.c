#include "analysis/plain_sums.h"

struct plain_sums {
    row_sums_starter *start;
    void *context;
    uint32_t id_limit;
    /* These two are NULL except for the functions and the rows of the batch. */
    struct row_sums **by_function;
    ARRAY(struct row_sums *) by_row;
    size_t function_count;
    size_t row_count;
    uint32_t functions[PLAIN_BATCH_CALLS];
    struct row_sums rows[PLAIN_BATCH_CALLS];
};

struct plain_sums *plain_sums_create(uint32_t id_limit, row_sums_starter *start, void *context)
{
    struct plain_sums *sums = allocate_zeroed(1, sizeof *sums);
    sums->start = start;
    sums->context = context;
    sums->id_limit = id_limit;
    sums->by_function = allocate_zeroed(id_limit, sizeof(struct row_sums *));
    return sums;
}

void plain_sums_destroy(struct plain_sums *sums)
{
    free(sums->by_function);
    free(sums->by_row.items);
    free(sums);
}

static __attribute__((noinline)) struct row_sums *
meet_function(struct plain_sums *sums, const struct thread_state *thread, uint32_t function)
{
    struct row_sums started = sums->start(sums->context, thread, function);
    struct row_sums **row = ARRAY_AT(sums->by_row, started.row);
    if (!*row) {
        *row = &sums->rows[sums->row_count++];
        **row = started;
        (*row)->durations.least = started.durations.count ? started.durations.least : UINT64_MAX;
    }
    sums->functions[sums->function_count++] = function;
    return sums->by_function[function] = *row;
}

/*
 * This finds all of the counts before it adds to any, since many guests make each load wait for the addresses
 * of earlier stores. It then goes backwards, so that it meets a call before those within it.
 */
size_t plain_sums_add_up(struct plain_sums *sums, const struct thread_state *thread,
                         const struct plain_call *calls, size_t count, const struct row_sums **results)
{
    struct row_sums *rows[PLAIN_BATCH_CALLS];
    uint64_t *steps[PLAIN_BATCH_CALLS];
    struct row_sums *const *by_function = sums->by_function;
    const uint32_t id_limit = sums->id_limit;
    sums->row_count = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t function = LIKELY(calls[i].function < id_limit) ? calls[i].function : 0;
        uint64_t duration = calls[i].duration;
        struct row_sums *row =
            LIKELY(by_function[function]) ? by_function[function] : meet_function(sums, thread, function);
        if (UNLIKELY(duration < row->durations.least))
            row->durations.least = duration;
        if (UNLIKELY(duration > row->durations.most))
            row->durations.most = duration;
        steps[i] = histogram_step(&row->durations, duration);
        rows[i] = row;
    }
    for (size_t i = count; i-- > 0;) {
        const struct plain_call call = calls[i];
        struct row_sums *row = rows[i];
        uint64_t *step = steps[i];
        if (call.start < row->nested_from) {
            row->nested_from = call.start;
            row->total += call.duration;
            row->overhead += call.overhead;
        }
        row->calls++;
        row->self += call.self;
        row->self_overhead += call.self_overhead;
        ++*step;
    }
    while (sums->function_count)
        sums->by_function[sums->functions[--sums->function_count]] = NULL;
    for (size_t i = 0; i < sums->row_count; i++) {
        sums->by_row.items[sums->rows[i].row] = NULL;
        sums->rows[i].durations.count += sums->rows[i].calls;
    }
    *results = sums->rows;
    return sums->row_count;
}
