#include "collect/hwlat/gaps.h"

#include "clock/steady_clock.h"

#define COST_SAMPLES 4
/* Counting takes this many times longer with cold caches than at its best. */
#define COLD_FACTOR 16

static uint64_t count(struct gap_watch *watch)
{
    uint64_t wall_gap = watch->counters.wall_gap;
    watch->counters = watch->senses->rearm(watch);
    /* The counter has run on for hours or has started again, so the deadline means nothing now. */
    if (clock_has_stepped(watch->counters.wall_gap, wall_gap)) {
        watch->was_suspended = true;
        STORE(watch->deadline, 0);
    }
    return watch->counted_at = watch->senses->now(watch);
}

uint64_t gaps_begin(struct gap_watch *watch)
{
    watch->counting_cost = UINT64_MAX;
    uint64_t now = count(watch);
    for (int sample = 0; sample < COST_SAMPLES; sample++, now = watch->counted_at)
        watch->counting_cost = min_u64(watch->counting_cost, excess_over(count(watch), now));
    return now;
}

/* What the counters have gained. */
struct evidence {
    bool was_switched;
    bool was_stopped;
    bool had_smi;
    uint64_t off_cpu_ns;
};

static enum gap_cause judge(const struct gap_watch *watch, struct evidence evidence, bool is_disturbed,
                            uint64_t ns)
{
    /* Without the witness, the counters are as old as the last gap, and a switch may have been a short one.
     */
    if (evidence.was_switched && (watch->has_witness ? is_disturbed : evidence.off_cpu_ns >= ns / 2))
        return GAP_PREEMPTION;
    /* A long stall ends in the interrupt that became due during it, which is not to blame. */
    bool was_stolen = watch->knows_steal && evidence.off_cpu_ns >= ns - ns / 4;
    return !is_disturbed || evidence.had_smi || was_stolen ? GAP_HARDWARE : GAP_INTERRUPT;
}

uint64_t gaps_examine(struct gap_watch *watch, uint64_t last, uint64_t first, uint64_t second,
                      bool is_disturbed)
{
    struct gap_counters before = watch->counters;
    uint64_t since = watch->counted_at;
    uint64_t third = count(watch);
    /* A gap may fall within the counting too, even after the counters were read. */
    uint64_t own = excess_over(third, second + COLD_FACTOR * watch->counting_cost);
    if (own >= watch->least)
        count(watch);
    if (watch->was_suspended)
        return watch->counted_at;
    struct gap_counters after = watch->counters;
    struct evidence evidence = {
        .was_switched = after.preemptions != before.preemptions || after.stops != before.stops,
        .was_stopped = after.stops != before.stops,
        .had_smi = after.smis != before.smis,
        .off_cpu_ns = excess_over(ticks_to_ns(watch->rate, excess_over(watch->counted_at, since)),
                                  after.cpu_ns - before.cpu_ns),
    };
    const uint64_t lengths[] = {excess_over(first, last), excess_over(second, first),
                                own >= watch->least ? third - second : 0};
    bool has_reported = false;
    for (size_t part = 0; part < COUNT_OF(lengths); part++) {
        if (lengths[part] < watch->least)
            continue;
        struct gap gap = {.ns = ticks_to_ns(watch->rate, lengths[part]), .is_inner = part == 1};
        gap.cause = judge(watch, evidence, is_disturbed || (part == 2 && watch->has_witness), gap.ns);
        gap.was_stopped = gap.cause == GAP_PREEMPTION && evidence.was_stopped;
        watch->report(watch, &gap);
        has_reported = true;
    }
    return has_reported ? count(watch) : watch->counted_at;
}
