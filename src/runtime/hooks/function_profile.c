#include "runtime/hooks/function_profile.h"

#include "base/pages.h"
#include "runtime/core/confinement.h"
#include "runtime/hooks/state.h"
#include "runtime/hooks/writer.h"

#include <errno.h>

#define DEDUCTING_OPTIONS (OPTION_NO_GRAPH_TIME | OPTION_NO_SLEEP_TIME)
/* A thread that passes two hooks within this time has hardly left the CPU between them. */
#define SHORTEST_ABSENCE_NS (2 * NS_PER_US)

struct call_deductions {
    uint64_t entered;      /* as in the call's frame. If that has another time, this is not of that call */
    uint64_t off_at_entry; /* the thread's `off_cpu` at that time */
    uint64_t in_callees;
};

/* What is to be taken out of one thread's calls, in ticks. Each shadow stack has one of these. */
struct deductions {
    uint32_t thread;
    uint64_t last_hook;
    uint64_t checked_at; /* when `cpu_ns` was read */
    uint64_t cpu_ns;
    uint64_t off_cpu; /* in all */
    struct call_deductions calls[SHADOW_STACK_FRAMES];
};

int function_profile_prepare(const struct settings *settings)
{
    if (!(settings->options & DEDUCTING_OPTIONS) || hooks_state.deductions)
        return 0;
    STORE_RELEASE(hooks_state.deductions, pages_create(SHADOW_STACK_COUNT * sizeof(struct deductions)));
    return hooks_state.deductions ? 0 : -ENOMEM;
}

static struct deductions *deductions_of(const struct thread *thread)
{
    struct deductions *all = LOAD_ACQUIRE(hooks_state.deductions);
    size_t index = shadow_stack_index(thread->shadow);
    return all && index < SHADOW_STACK_COUNT ? all + index : NULL;
}

/*
 * Returns how long the thread has been off the CPU so far. That takes a system call, but only after a gap in
 * which it can have been.
 */
static uint64_t follow_cpu_time(struct deductions *deductions, const struct thread *thread, uint64_t now)
{
    const struct settings *settings = top_settings();
    if (!(settings->options & OPTION_NO_SLEEP_TIME) || confinement_is_likely())
        return deductions->off_cpu;
    uint64_t gap = excess_over(now, deductions->last_hook);
    bool is_first = deductions->thread != thread->id;
    if (is_first || gap >= ns_to_ticks(settings->rate, SHORTEST_ABSENCE_NS)) {
        uint64_t cpu_ns = clock_read(NULL, CLOCK_THREAD_CPUTIME_ID);
        uint64_t ran = ns_to_ticks(settings->rate, excess_over(cpu_ns, deductions->cpu_ns));
        deductions->off_cpu +=
            is_first ? 0 : min_u64(excess_over(excess_over(now, deductions->checked_at), ran), gap);
        deductions->thread = thread->id;
        deductions->cpu_ns = cpu_ns;
        deductions->checked_at = now;
    }
    deductions->last_hook = now;
    return deductions->off_cpu;
}

void function_profile_begin_call(const struct thread *thread, uint32_t index)
{
    struct deductions *deductions =
        top_settings()->options & DEDUCTING_OPTIONS ? deductions_of(thread) : NULL;
    uint64_t entered = thread_frames(thread)[index].entered;
    if (deductions)
        deductions->calls[index] =
            (struct call_deductions){entered, follow_cpu_time(deductions, thread, entered), 0};
}

static bool is_counted(const struct frame *frame)
{
    /* The parent of a fork counts the calls that it had entered. */
    return !(frame->flags & (FRAME_HIDDEN | FRAME_INHERITED)) && !(frame->inference & FRAME_IS_SECONDARY);
}

/* Takes out of a call's time what nosleep-time and nograph-time ask for. Returns false if it cannot. */
static bool deduct(const struct thread *thread, const struct frame *frame, uint64_t end, uint64_t *ticks)
{
    uint64_t options = top_settings()->options;
    struct deductions *deductions = deductions_of(thread);
    if (!deductions)
        return false;
    size_t index = (size_t)(frame - thread_frames(thread));
    const struct call_deductions *call = &deductions->calls[index];
    bool is_known = call->entered == frame->entered;
    uint64_t off_cpu = follow_cpu_time(deductions, thread, max_u64(end, deductions->last_hook));
    if (is_known)
        *ticks = excess_over(*ticks, off_cpu - call->off_at_entry);
    while (index && !is_counted(&thread_frames(thread)[index - 1]))
        index--;
    if (index)
        deductions->calls[index - 1].in_callees += *ticks;
    if (is_known && (options & OPTION_NO_GRAPH_TIME))
        *ticks = excess_over(*ticks, call->in_callees);
    return is_known && !((options & OPTION_NO_SLEEP_TIME) && confinement_is_likely());
}

static void add(const struct thread *thread, const struct frame *frame, uint64_t ticks, unsigned flags)
{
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
    if (!is_counted(frame))
        return;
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
    uint64_t ticks = excess_over(end, frame->entered);
    if ((top_settings()->options & DEDUCTING_OPTIONS) && !deduct(thread, frame, end, &ticks))
        flags |= TOTAL_NOT_DEDUCTED;
    add(thread, frame, ticks, flags);
}

void function_profile_count_unstored(const struct thread *thread, const struct frame *frame)
{
    if (thread->mode.profiles && is_counted(frame))
        add(thread, frame, 0, TOTAL_TOO_DEEP);
}
