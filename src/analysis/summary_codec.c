/* A summary as the store holds it: a series of numbers. Only the same build of ftrail reads them back. */
#include "analysis/summary.h"

/* The members of a row that are stored as they are. */
#define ROW_NUMBERS(X)                                                                                       \
    X(calls);                                                                                                \
    X(total);                                                                                                \
    X(self);                                                                                                 \
    X(overhead);                                                                                             \
    X(self_overhead);                                                                                        \
    X(off_cpu.sleeping);                                                                                     \
    X(off_cpu.preempted);                                                                                    \
    X(suspended);                                                                                            \
    X(reasons[FIGURE_CALLS]);                                                                                \
    X(reasons[FIGURE_TOTAL]);                                                                                \
    X(reasons[FIGURE_SELF]);                                                                                 \
    X(reasons[FIGURE_DURATIONS]);                                                                            \
    X(has_untimed_calls);                                                                                    \
    X(is_of_spans);                                                                                          \
    X(durations.least);                                                                                      \
    X(durations.most)

#define LONG_CALL_NUMBERS(X)                                                                                 \
    X(start);                                                                                                \
    X(thread);                                                                                               \
    X(function);                                                                                             \
    X(self_reasons);                                                                                         \
    X(self);                                                                                                 \
    X(overhead);                                                                                             \
    X(self_overhead)

#define PUT(member) stored_put(stored, item->member)
#define TAKE(member) item->member = (__typeof__(item->member))stored_take(stored)

static void encode_long_calls(const struct long_calls *calls, struct stored *stored)
{
    stored_put(stored, calls->is_incomplete);
    stored_put(stored, calls->calls.count);
    for (size_t i = 0; i < calls->calls.count; i++) {
        const struct long_call *item = &calls->calls.items[i];
        LONG_CALL_NUMBERS(PUT);
    }
}

static void decode_long_calls(struct long_calls *calls, struct cursor *stored)
{
    calls->is_incomplete = stored_take(stored);
    for (uint64_t count = stored_take(stored); count && !stored->failed; count--) {
        ARRAY_PUSH(calls->calls, (struct long_call){.is_long = true});
        struct long_call *item = &calls->calls.items[calls->calls.count - 1];
        LONG_CALL_NUMBERS(TAKE);
    }
}

/* Each step that is not empty is its count and its place. A count of 0 ends them. */
static void encode_histogram(const struct histogram *histogram, struct stored *stored)
{
    for (unsigned octave = 0; histogram->octaves && octave < HISTOGRAM_OCTAVES; octave++) {
        for (unsigned step = 0; histogram->octaves[octave] && step < HISTOGRAM_STEPS; step++) {
            if (!histogram->octaves[octave][step])
                continue;
            stored_put(stored, histogram->octaves[octave][step]);
            stored_put(stored, (uint64_t)octave * HISTOGRAM_STEPS + step);
        }
    }
    stored_put(stored, 0);
}

static void decode_histogram(struct histogram *histogram, struct cursor *stored)
{
    for (uint64_t count; !stored->failed && (count = stored_take(stored));) {
        uint64_t place = stored_take(stored);
        stored->failed |= place / HISTOGRAM_STEPS >= HISTOGRAM_OCTAVES;
        if (stored->failed)
            return;
        histogram_octave(histogram, (unsigned)(place / HISTOGRAM_STEPS))[place % HISTOGRAM_STEPS] += count;
        histogram->count += count;
    }
}

void summary_encode(const struct summary *summary, struct stored *stored)
{
    stored_put(stored, summary->profile.reasons);
    stored_put(stored, summary->profile.knows_off_cpu);
    stored_put(stored, summary->intervals.starts.count);
    for (size_t i = 1; i < summary->intervals.starts.count; i++)
        stored_put(stored, summary->intervals.starts.items[i] / REPLAY_SLICE_TICKS);
    encode_long_calls(&summary->long_calls, stored);
    stored_put(stored, summary->functions.count);
    bool *is_stored = allocate_zeroed(summary->profile.rows.count, sizeof *is_stored);
    for (size_t i = 0; i < summary->functions.count; i++) {
        struct summary_function member = summary->functions.items[i];
        const struct profile_row *item = &summary->profile.rows.items[member.row];
        stored_put(stored, member.function);
        stored_put(stored, !is_stored[member.row]);
        if (is_stored[member.row]) {
            stored_put(stored, item->function);
            continue;
        }
        is_stored[member.row] = true;
        ROW_NUMBERS(PUT);
        encode_histogram(&item->durations, stored);
    }
    free(is_stored);
    ARRAY_APPEND(stored->bytes, summary->longest.bytes.items, summary->longest.bytes.count);
}

static void decode_intervals(struct intervals *intervals, struct cursor *stored)
{
    ARRAY_PUSH(intervals->starts, 0);
    for (uint64_t count = stored_take(stored); intervals->starts.count < count && !stored->failed;) {
        uint64_t start = stored_take(stored) * REPLAY_SLICE_TICKS;
        stored->failed |= start <= intervals->starts.items[intervals->starts.count - 1];
        ARRAY_PUSH(intervals->starts, start);
    }
}

static uint32_t take_function(const struct profile_pass *pass, struct cursor *stored)
{
    uint64_t function = stored_take(stored);
    stored->failed |= function >= pass->trace->symbols.id_limit;
    return stored->failed ? 0 : (uint32_t)function;
}

/* Names may have been found since, so the functions must still share rows just as they did. */
static void decode_function(struct summary *summary, struct profile_pass *pass, struct cursor *stored)
{
    size_t rows = summary->profile.rows.count;
    uint32_t function = take_function(pass, stored);
    uint32_t number = profile_pass_row(pass, function);
    ARRAY_PUSH(summary->functions, (struct summary_function){function, number});
    bool starts_row = stored_take(stored);
    stored->failed |= starts_row != (number == rows);
    if (!starts_row) {
        bool is_same_row = profile_pass_row(pass, take_function(pass, stored)) == number;
        stored->failed |= !is_same_row;
        return;
    }
    struct profile_row *item = &summary->profile.rows.items[number];
    ROW_NUMBERS(TAKE);
    decode_histogram(&item->durations, stored);
}

bool summary_decode(struct summary *summary, struct trace *trace, struct cursor stored)
{
    *summary = (struct summary){.profile.trace = trace};
    summary->profile.reasons = (uint16_t)stored_take(&stored);
    summary->profile.knows_off_cpu = stored_take(&stored);
    decode_intervals(&summary->intervals, &stored);
    decode_long_calls(&summary->long_calls, &stored);
    struct profile_pass pass;
    profile_pass_init(&pass, &summary->profile, ALL_TIME, NULL, NULL);
    for (uint64_t count = stored_take(&stored); count && !stored.failed; count--)
        decode_function(summary, &pass, &stored);
    profile_pass_deinit(&pass);
    ARRAY_APPEND(summary->longest.bytes, stored.at, cursor_left(&stored));
    if (stored.failed)
        summary_deinit(summary);
    return !stored.failed;
}
