#include "runtime/waits/usage.h"

#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/events/events.h"
#include "runtime/hooks/writer.h"
#include "runtime/interpose/state.h"

#include <sys/resource.h>

bool usage_is_among(uint64_t triggers)
{
    const struct settings *settings = function_settings();
    FOR_EACH_SLOT (slot, triggers & settings->function_triggers & TIMING_TRIGGERS)
        if (LOAD(settings->triggers[slot].action) == TRIGGER_USAGE)
            return true;
    return false;
}

/* The times of getrusage() may be a tick of the scheduler old, so the CPU clock is read as well. */
static bool measure(struct usage_record *record)
{
    struct rusage usage = {0};
    struct timespec time = {0};
    if (!confinement_surely_allows(SYS_getrusage) || !confinement_surely_allows(SYS_clock_gettime) ||
        SYSTEM_CALL(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, (long)&time) < 0 ||
        SYSTEM_CALL(SYS_getrusage, RUSAGE_THREAD, (long)&usage) < 0)
        return false;
    record->cpu_ns = timespec_ns(time);
    record->sleeps = (uint64_t)usage.ru_nvcsw;
    record->preemptions = (uint64_t)usage.ru_nivcsw;
    record->faults = (uint64_t)(usage.ru_minflt + usage.ru_majflt);
    return true;
}

void usage_record(struct thread *thread, const struct frame *frame, bool is_exit)
{
    const struct runtime_event *event = LOAD_ACQUIRE(interpose_state.sites[BUILTIN_USAGE].event);
    unsigned instance = thread->mode.instance;
    struct usage_record record = {.is_exit = is_exit};
    if (!event || !usage_is_among(frame->flags >> FRAME_TRIGGERS_SHIFT) ||
        !writer_is_open(thread, instance) || !measure(&record))
        return;
    SIGNAL_FENCE();
    writer_put(thread, instance,
               &(struct pending_record){.type = PENDING_EVENT,
                                        .function = event->id,
                                        .depth = thread_shown_depth(thread, instance),
                                        .fields = (const uint32_t *)(record.common + sizeof record.common),
                                        .value = sizeof record - sizeof record.common});
}
