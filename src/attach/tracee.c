#include "attach/tracee.h"

#include "base/io.h"
#include "base/proc/stat.h"
#include "clock/clock.h"
#include "shm/identity.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
/* Another thread of this process may take the SIGCHLD, so waitpid() is also polled at this interval. */
#define POLL_NS NS_PER_MS
#define OVERDUE_NS (100 * NS_PER_MS)
#define STARVED_NS (10 * NS_PER_S)

/*
 * This breaks a deadlock: an exec waits for us to reap the threads that it has killed, while PTRACE_SEIZE
 * waits for the exec.
 */
static void reap_ended_threads(const struct target *target)
{
    struct thread_ids ids = target_threads(target);
    for (size_t i = 0; i < ids.count; i++)
        if (!target_thread_runs(ids.items[i]))
            waitpid(ids.items[i], NULL, __WALL | WNOHANG);
    free(ids.items);
}

int tracee_session(const struct target *target, void *(*work)(void *), void *context)
{
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, work, context);
    if (failure)
        return -failure;
    for (;; reap_ended_threads(target)) {
        struct timespec deadline = timespec_of(clock_ns(CLOCK_MONOTONIC) + OVERDUE_NS);
        if (pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline) != ETIMEDOUT)
            return 0;
    }
}

/* The thread id was read earlier, and may have been reused by another process since. */
static bool is_of_target(const struct target *target, pid_t tid)
{
    return (tgkill(target->pid, tid, 0) == 0 || errno != ESRCH) && process_exists(target->pidfd);
}

int tracee_seize(struct tracee *tracee, const struct target *target, pid_t tid)
{
    *tracee = (struct tracee){.target = target, .tid = tid, .state = TRACEE_GONE};
    if (!is_of_target(target, tid))
        return -ESRCH;
    if (ptrace(PTRACE_SEIZE, tid, NULL, (long)PTRACE_O_TRACESYSGOOD) < 0)
        return -errno;
    /*
     * Once seized, the id cannot be reused. If it turns out to belong to another process, that thread is
     * never stopped, and the end of the session releases it.
     */
    if (!is_of_target(target, tid))
        return -ESRCH;
    tracee->state = TRACEE_RUNNING;
    return 0;
}

void tracee_interrupt(struct tracee *tracee, const struct blocked_threads *blocked)
{
    if (tracee->state == TRACEE_GONE)
        return;
    /*
     * `fd` is closed only after the interrupt, to give the thread no time to start another wait in between.
     */
    AUTO_CLOSE int fd = -1;
    if (blocked) {
        /*
         * Under ptrace even an ignored signal wakes the thread, and one may have done so since it was seized.
         */
        bool was_signalled = tracee_await(tracee, 0) && tracee->state == TRACEE_SIGNALLED;
        tracee->wait_began_ns =
            blocked_threads_wait_start(blocked, tracee->target, tracee->tid, was_signalled, &fd);
    }
    ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    tracee->interrupted_ns = clock_ns(CLOCK_MONOTONIC);
}

static void take_status(struct tracee *tracee, int status)
{
    tracee->interrupted_ns = 0;
    if (!WIFSTOPPED(status) || machine_get_registers(tracee->tid, &tracee->registers) < 0) {
        tracee->state = TRACEE_GONE;
    } else if (WSTOPSIG(status) == SYSTEM_CALL_STOP) {
        tracee->state = TRACEE_AT_SYSTEM_CALL;
    } else if (status >> 16 != PTRACE_EVENT_STOP) {
        tracee->state = TRACEE_SIGNALLED;
        tracee->signal = WSTOPSIG(status);
    } else {
        tracee->state = TRACEE_STOPPED;
    }
}

bool tracee_await(struct tracee *tracee, uint64_t deadline_ns)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    while (tracee->state == TRACEE_RUNNING) {
        int status;
        pid_t found = waitpid(tracee->tid, &status, __WALL | WNOHANG);
        uint64_t left = found ? 0 : excess_over(deadline_ns, clock_ns(CLOCK_MONOTONIC));
        struct timespec pause = timespec_of(min_u64(left, POLL_NS));
        if (found < 0)
            tracee->state = TRACEE_GONE;
        else if (found)
            take_status(tracee, status);
        else if (left)
            sigtimedwait(&child, NULL, &pause);
        else
            return false;
    }
    return tracee->state != TRACEE_GONE;
}

bool tracee_is_worth_waiting_for(const struct tracee *tracee, uint64_t since_ns)
{
    uint64_t waited = clock_ns(CLOCK_MONOTONIC) - since_ns;
    if (waited < OVERDUE_NS)
        return true;
    /* A runnable thread has already been woken from its call, which will fail unless we stay to repair it. */
    char state = proc_stat_of_thread(tracee->target->pid, tracee->tid).state;
    return waited < STARVED_NS && (state == 'R' || state == 't');
}

void tracee_resume(struct tracee *tracee, bool stops_at_system_calls)
{
    ptrace(stops_at_system_calls ? PTRACE_SYSCALL : PTRACE_CONT, tracee->tid, NULL, (long)tracee->signal);
    tracee->state = TRACEE_RUNNING;
    tracee->signal = 0;
}

int tracee_set_registers(const struct tracee *tracee, const machine_registers *registers)
{
    return machine_set_registers(tracee->tid, registers);
}
