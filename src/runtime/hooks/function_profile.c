#include "runtime/hooks/function_profile.h"

#include "runtime/hooks/writer.h"

static void add(const struct thread *thread, const struct frame *frame, uint64_t ticks, unsigned flags)
{
    /* The parent of a fork counts the calls that it had entered. */
    if (frame->flags & (FRAME_HIDDEN | FRAME_INHERITED))
        return;
    const struct profile_table *table = LOAD_ACQUIRE(runtime.profile);
    if (!table || frame->function >= table->place.functions) {
        runtime_count(LOSS_NOT_PROFILED, 1);
        return;
    }
    size_t row = writer_cpu(thread) % table->place.cpus;
    struct function_total *total = &table->totals[row * table->place.functions + frame->function];
    uint64_t units = ticks >> PROFILE_SQUARE_SHIFT;
    FETCH_ADD(total->hits, 1);
    FETCH_ADD(total->time, ticks);
    if (FETCH_ADD(total->squares, units * units) > UINT64_MAX - units * units || units > UINT32_MAX)
        flags |= TOTAL_SQUARES_OVERFLOWED;
    if (flags & ~LOAD(total->flags))
        __atomic_fetch_or(&total->flags, flags, __ATOMIC_RELAXED);
}

void function_profile_end_call(const struct thread *thread, const struct frame *frame, bool is_abandoned)
{
    unsigned flags = frame->inference & FRAME_WAS_SUSPENDED ? TOTAL_SUSPENDED : 0;
    uint64_t end = frame->entered;
    if (LOAD(runtime.clock_lost)) {
        flags |= TOTAL_NO_CLOCK;
    } else if (frame->inference & FRAME_END_IS_INFERRED) {
        /* It may have returned long ago. */
        end = thread->writers[thread->mode.instance].last_time;
        flags |= TOTAL_INFERRED;
    } else {
        end = writer_now(thread, thread->mode.instance);
        flags |= is_abandoned ? TOTAL_ABANDONED : 0;
    }
    add(thread, frame, excess_over(end, frame->entered), flags);
}

void function_profile_count_unstored(const struct thread *thread, const struct frame *frame)
{
    if (thread->mode.profiles)
        add(thread, frame, 0, TOTAL_TOO_DEEP);
}
