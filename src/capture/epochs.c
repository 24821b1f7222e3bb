#include "capture/epochs.h"

static uint64_t ns_on(struct clock_plan plan, const struct clock_reading *reading)
{
    switch (plan.posix_clock) {
    case CLOCK_MONOTONIC_RAW:
        return reading->raw_ns;
    case CLOCK_BOOTTIME:
        return reading->boot_ns;
    default:
        return reading->mono_ns;
    }
}

static uint64_t ticks_on(struct clock_plan plan, const struct clock_reading *reading)
{
    return plan.source == TICKS_CPU ? reading->ticks : ns_on(plan, reading);
}

/* The time between two readings that the trace buffer's clock has left out. */
static uint64_t time_left_out(struct clock_plan plan, const struct clock_reading *first,
                              const struct clock_reading *last)
{
    uint64_t passed = last->boot_ns - first->boot_ns;
    uint64_t awake = last->mono_ns - first->mono_ns;
    return plan.posix_clock != CLOCK_BOOTTIME && clock_has_stepped(passed, awake) ? excess_over(passed, awake)
                                                                                  : 0;
}

bool epochs_next(const struct steady_clock *clock, const struct buffer_place *buffer, uint64_t *seen,
                 struct file_epoch *epoch)
{
    struct clock_plan plan = buffer->clock;
    /* TAI steps with the wall clock. */
    if (plan.source == TICKS_COUNTER || plan.posix_clock == CLOCK_TAI)
        return false;
    *seen = max_u64(*seen, excess_over(steady_epoch_count(clock), STEADY_EPOCHS));
    for (struct clock_reading start, other; steady_epoch(clock, *seen, &start);) {
        uint64_t number = (*seen)++;
        if (steady_epoch(clock, number + 1, &other) && ticks_on(plan, &other) <= buffer->created.ticks)
            continue;
        *epoch = (struct file_epoch){.to_unix_ns = (int64_t)(start.wall_ns - ns_on(plan, &start))};
        if (number && ticks_on(plan, &start) > buffer->created.ticks) {
            epoch->from = ticks_on(plan, &start);
            epoch->suspended_ns =
                steady_epoch(clock, number - 1, &other) ? time_left_out(plan, &other, &start) : 0;
        }
        return true;
    }
    return false;
}
