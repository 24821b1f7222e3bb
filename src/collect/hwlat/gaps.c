#include "collect/hwlat/gaps.h"

#include "clock/steady_clock.h"

#define COST_SAMPLES 4
/* Reading the counters takes this many times longer with cold caches than at its best. */
#define COLD_FACTOR 16

/* Returns the time after the counters were read. */
static uint64_t read_counters(struct gap_detector *detector)
{
    uint64_t wall_gap = detector->counters.wall_gap;
    detector->counters = detector->ops->rearm(detector);
    /* After a suspend, the clock has jumped forward or started again, so the deadline means nothing. */
    if (clock_has_stepped(detector->counters.wall_gap, wall_gap)) {
        detector->was_suspended = true;
        STORE(detector->deadline, 0);
    }
    return detector->counted_at = detector->ops->now(detector);
}

uint64_t gaps_begin(struct gap_detector *detector)
{
    detector->counting_cost = UINT64_MAX;
    uint64_t now = read_counters(detector);
    for (int sample = 0; sample < COST_SAMPLES; sample++, now = detector->counted_at)
        detector->counting_cost = min_u64(detector->counting_cost, excess_over(read_counters(detector), now));
    return now;
}

/* How the counters changed across a gap. */
struct evidence {
    bool was_switched;
    bool was_stopped;
    bool had_smi;
    uint64_t off_cpu_ns;
};

static enum gap_cause find_cause(const struct gap_detector *detector, struct evidence evidence,
                                 bool is_disturbed, uint64_t ns)
{
    /*
     * Without the interrupt detector, the counters were last read at the previous gap, so the switch that
     * they show may have been an earlier, short one.
     */
    if (evidence.was_switched &&
        (detector->has_interrupt_detector ? is_disturbed : evidence.off_cpu_ns >= ns / 2))
        return GAP_PREEMPTION;
    /* A long stall ends in the interrupt that became due during it, which is not to blame. */
    bool was_stolen = detector->knows_steal && evidence.off_cpu_ns >= ns - ns / 4;
    return !is_disturbed || evidence.had_smi || was_stolen ? GAP_HARDWARE : GAP_INTERRUPT;
}

uint64_t gaps_examine(struct gap_detector *detector, uint64_t last, uint64_t first, uint64_t second,
                      bool is_disturbed)
{
    struct gap_counters before = detector->counters;
    uint64_t since = detector->counted_at;
    uint64_t third = read_counters(detector);
    /* A gap may also fall within read_counters(), even after it has read the counters. */
    uint64_t own = excess_over(third, second + COLD_FACTOR * detector->counting_cost);
    if (own >= detector->min_gap)
        read_counters(detector);
    if (detector->was_suspended)
        return detector->counted_at;
    struct gap_counters after = detector->counters;
    struct evidence evidence = {
        .was_switched = after.preemptions != before.preemptions || after.stops != before.stops,
        .was_stopped = after.stops != before.stops,
        .had_smi = after.smis != before.smis,
        .off_cpu_ns = excess_over(ticks_to_ns(detector->rate, excess_over(detector->counted_at, since)),
                                  after.cpu_ns - before.cpu_ns),
    };
    const uint64_t lengths[] = {excess_over(first, last), excess_over(second, first),
                                own >= detector->min_gap ? third - second : 0};
    bool has_reported = false;
    for (size_t part = 0; part < COUNT_OF(lengths); part++) {
        if (lengths[part] < detector->min_gap)
            continue;
        struct gap gap = {.ns = ticks_to_ns(detector->rate, lengths[part]), .is_inner = part == 1};
        gap.cause = find_cause(detector, evidence,
                               is_disturbed || (part == 2 && detector->has_interrupt_detector), gap.ns);
        gap.was_stopped = gap.cause == GAP_PREEMPTION && evidence.was_stopped;
        detector->report(detector, &gap);
        has_reported = true;
    }
    return has_reported ? read_counters(detector) : detector->counted_at;
}
