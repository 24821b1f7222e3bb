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
/* Another thread of the caller's may take the SIGCHLD. */
#define LOOK_AGAIN_NS NS_PER_MS
#define OVERDUE_NS (100 * NS_PER_MS)
#define STARVED_NS (10 * NS_PER_S)

/* An exec waits for the tracer to reap the threads that it has ended, while a seize waits for the exec. */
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

/* The id comes from a list, and may have gone to a thread of another process since. */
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
    /* From here on the id cannot change hands. A stranger is never stopped, and the session's end frees it.
     */
    if (!is_of_target(target, tid))
        return -ESRCH;
    tracee->state = TRACEE_RUNNING;
    return 0;
}

void tracee_interrupt(struct tracee *tracee, const struct sleepers *sleepers)
{
    if (tracee->state == TRACEE_GONE)
        return;
    /* It is closed only afterwards, so that the thread has no time to start another wait in between. */
    AUTO_CLOSE int fd = -1;
    if (sleepers) {
        /* A signal that it would have been spared may have woken it since it was seized. */
        bool was_signalled = tracee_await(tracee, 0) && tracee->state == TRACEE_SIGNALLED;
        tracee->wait_began_ns = sleepers_confirm(sleepers, tracee->target, tracee->tid, was_signalled, &fd);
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
        struct timespec pause = timespec_of(min_u64(left, LOOK_AGAIN_NS));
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
    /* One that only lacks a CPU has been woken, and its call will fail unless we stay. */
    char state = proc_stat_of_thread(tracee->target->pid, tracee->tid).state;
    return waited < STARVED_NS && (state == 'R' || state == 't');
}

void tracee_resume(struct tracee *tracee, bool stops_at_system_calls)
{
    ptrace(stops_at_system_calls ? PTRACE_SYSCALL : PTRACE_CONT, tracee->tid, NULL, (long)tracee->signal);
    tracee->state = TRACEE_RUNNING;
    tracee->signal = 0;
}

bool tracee_set_registers(const struct tracee *tracee, const machine_registers *registers)
{
    return machine_set_registers(tracee->tid, registers) == 0;
}
