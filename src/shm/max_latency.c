#include "shm/max_latency.h"

#include "base/system_call.h"
#include "shm/firing.h"

#include <sys/syscall.h>

bool longest_is_news(const struct scene *scene, uint64_t ns)
{
    uint64_t thresh_ns = scene->settings->thresh_ns;
    if (ns < thresh_ns)
        return false;
    return instance_note_latency(scene->head, ns) || thresh_ns;
}

bool longest_describe_thread(struct longest *note)
{
    /* The kernel's struct sched_attr, which libc's headers may lack. */
    struct {
        uint32_t size;
        uint32_t policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t deadlines[3];
    } attributes = {0};
    if (SYSTEM_CALL(SYS_sched_getattr, note->tid, (long)&attributes, sizeof attributes) < 0)
        return false;
    note->nice = (int16_t)attributes.nice;
    note->policy = (uint16_t)attributes.policy;
    note->rt_priority = (uint16_t)attributes.priority;
    return true;
}

void longest_keep(const struct scene *scene, const struct longest *note)
{
    uint32_t number = FETCH_ADD(scene->head->longest_noted, 1) + 1;
    struct longest *shared = &scene->head->longest[number % LONGEST_NOTES];
    STORE(shared->number, 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *shared = *note;
    STORE_RELEASE(shared->number, number);
    snapshot_turn(scene, note->end + 1, true);
}

bool longest_read(const struct scene *scene, struct longest *note)
{
    /* Two threads may have noted theirs in the wrong order, so the latest need not be the longest. */
    uint64_t most = scene->settings->thresh_ns ? UINT64_MAX : LOAD(scene->head->max_latency_ns);
    *note = (struct longest){0};
    for (const struct longest *shared = scene->head->longest; shared < scene->head->longest + LONGEST_NOTES;
         shared++) {
        uint32_t number = LOAD_ACQUIRE(shared->number);
        struct longest copy = *shared;
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (number && LOAD(shared->number) == number &&
            (copy.ns == most || (note->ns != most && number > note->number)))
            *note = copy;
    }
    note->name[THREAD_NAME_BYTES - 1] = '\0';
    return note->number;
}
