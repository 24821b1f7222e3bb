/*
 * Detaching needs no stop, because the process's own control thread restores the code. That also happens when
 * a recorder dies. Only the jumps that span two cache lines have to wait for a stop, and do nothing
 * meanwhile.
 */
#include "attach/attach.h"
#include "shm/change.h"

#include <errno.h>

#define LEAVE_TIMEOUT_NS (5 * NS_PER_S)

static bool is_selected(const struct registered_process *registered, pid_t pid)
{
    return pid ? LOAD(registered->owner) == (uint32_t)pid
               : LOAD(registered->owner) && LOAD(registered->is_attached);
}

static int await_leaving(const struct live_trail *live, struct registered_process *registered,
                         uint64_t deadline, struct error *error)
{
    struct trail_header *header = live->trail.header;
    uint32_t pid = LOAD(registered->owner);
    for (uint32_t answers; answers = LOAD_ACQUIRE(header->answers),
                           live_has_process(live, registered) && LOAD(registered->owner) == pid;) {
        if (LOAD(registered->state) == PROCESS_FROZEN)
            return FAIL(error, EPERM,
                        "process %u has confined itself, so its code cannot be restored; it stays patched "
                        "until it ends",
                        pid);
        if (clock_ns(CLOCK_MONOTONIC) > deadline)
            return FAIL(error, ETIMEDOUT,
                        "process %u did not answer: it is stopped or hung, and will detach when it runs",
                        pid);
        futex_wait(&header->answers, answers, 10 * NS_PER_MS);
    }
    if (LOAD(registered->state) == PROCESS_HAS_LEFT && (pid_t)pid > 0 && live_shares_pids(live) &&
        COMPARE_EXCHANGE(registered->owner, pid, 0))
        attach_remove_last_jumps((pid_t)pid);
    return 0;
}

int detach_processes(struct live_trail *live, pid_t pid, struct error *error)
{
    struct trail_header *header = live->trail.header;
    struct registered_process *const end = header->registry + REGISTRY_SIZE;
    if (pid && !live_shares_pids(live))
        return FAIL(error, EXDEV,
                    "live trail '%s' was made in another pid namespace, where %d is another process; run "
                    "ftrail there",
                    live->name, pid);
    int count = 0;
    for (struct registered_process *registered = header->registry; registered < end; registered++) {
        if (is_selected(registered, pid) && live_has_process(live, registered)) {
            STORE(registered->must_leave, true);
            count++;
        }
    }
    /*
     * Raising the generation wakes every control thread. Those that stay answer as they do to a change of
     * settings.
     */
    __atomic_add_fetch(&header->generation, 1, __ATOMIC_SEQ_CST);
    futex_wake_all(&header->generation);
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + LEAVE_TIMEOUT_NS;
    int failure = 0;
    for (struct registered_process *registered = header->registry; registered < end; registered++) {
        int result = is_selected(registered, pid) ? await_leaving(live, registered, deadline, error) : 0;
        failure = result < 0 ? result : failure;
    }
    return failure ? failure : count;
}
