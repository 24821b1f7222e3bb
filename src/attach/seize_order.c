#include "attach/seize_order.h"

#include "base/proc/lists.h"
#include "base/proc/status.h"

#include <sched.h>
#include <signal.h>

#define SIGCHLD_BIT (UINT64_C(1) << (SIGCHLD - 1))

/* Threads are seized in this order. One is exposed if a signal would end its system call early. */
enum seize_rank {
    RANK_GETS_NO_SIGNALS,
    RANK_EXPOSED_PARENT,
    RANK_EXPOSED_LEADER,
    RANK_PARENT,
    RANK_LEADER,
    RANK_COUNT,
};

static enum seize_rank rank_of(const struct blocked_threads *blocked, const struct target *target, pid_t tid)
{
    bool is_exposed = blocked_threads_is_exposed(blocked, tid);
    if (tid == target->pid)
        return is_exposed ? RANK_EXPOSED_LEADER : RANK_LEADER;
    /* A thread that blocks SIGCHLD has it queued without ptrace too, so seizing it changes nothing. */
    if (proc_has_children(target->pid, tid) <= 0 || (proc_status_of(tid).blocked_signals & SIGCHLD_BIT))
        return RANK_GETS_NO_SIGNALS;
    return is_exposed ? RANK_EXPOSED_PARENT : RANK_PARENT;
}

void seize_order_sort(const struct blocked_threads *blocked, const struct target *target,
                      struct thread_ids ids)
{
    struct thread_ids ranks[RANK_COUNT] = {0};
    for (size_t i = 0; i < ids.count; i++) {
        struct thread_ids *rank = &ranks[rank_of(blocked, target, ids.items[i])];
        ARRAY_PUSH(*rank, ids.items[i]);
    }
    for (struct thread_ids *rank = ranks; rank < ranks + RANK_COUNT; rank++) {
        for (size_t i = 0; i < rank->count; i++)
            *ids.items++ = rank->items[i];
        free(rank->items);
    }
}

bool seize_priority_raise(void)
{
    return sched_getscheduler(0) == SCHED_OTHER &&
           sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0;
}

void seize_priority_restore(void)
{
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
}

static bool can_have_real_time_priority(void)
{
    int policy = sched_getscheduler(0);
    if (!seize_priority_raise())
        return policy == SCHED_FIFO || policy == SCHED_RR;
    seize_priority_restore();
    return true;
}

pid_t seize_order_find_hazard(const struct blocked_threads *blocked, const struct target *target,
                              struct thread_ids ids)
{
    /* A SIGCHLD with a handler ends calls without ptrace too, and under SIG_IGN the kernel sends none. */
    struct proc_status leader = proc_status_of(target->pid);
    if (ids.count < 2 || ((leader.caught_signals | leader.ignored_signals) & SIGCHLD_BIT) ||
        can_have_real_time_priority())
        return 0;
    pid_t parent = 0;
    size_t exposed = 0;
    for (size_t i = 0; i < ids.count; i++) {
        if (!blocked_threads_is_exposed(blocked, ids.items[i]))
            continue;
        enum seize_rank rank = rank_of(blocked, target, ids.items[i]);
        parent = rank == RANK_EXPOSED_PARENT ? ids.items[i] : parent;
        exposed += rank == RANK_EXPOSED_PARENT ||
                   (rank == RANK_EXPOSED_LEADER && !(leader.blocked_signals & SIGCHLD_BIT));
    }
    return exposed > 1 ? parent : 0;
}
