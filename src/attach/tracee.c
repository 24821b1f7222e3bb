#include "attach/tracee.h"

#include "attach/x86_64/machine.h"
#include "trail/clock.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
/* Another thread of the caller's may take the SIGCHLD. */
#define LOOK_AGAIN_NS NS_PER_MS
#define OVERDUE_NS (100 * NS_PER_MS)

/* An exec waits for the tracer to reap the threads that it has ended, while a seize waits for the exec. */
static void reap_ended_threads(const struct target *target)
{
    struct thread_ids ids = target_threads(target);
    for (size_t i = 0; i < ids.count; i++)
        if (!target_thread_runs(ids.items[i]))
            waitpid(ids.items[i], NULL, __WALL | WNOHANG);
    free(ids.items);
}

void tracee_session(const struct target *target, void *(*work)(void *), void *context)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, context) != 0) {
        work(context);
        return;
    }
    for (;; reap_ended_threads(target)) {
        struct timespec deadline = timespec_of(clock_ns(CLOCK_MONOTONIC) + OVERDUE_NS);
        if (pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline) != ETIMEDOUT)
            return;
    }
}

int tracee_seize(struct tracee *tracee, pid_t tid)
{
    *tracee = (struct tracee){.tid = tid};
    if (ptrace(PTRACE_SEIZE, tid, NULL, (long)PTRACE_O_TRACESYSGOOD) == 0)
        return 0;
    tracee->state = TRACEE_GONE;
    return -errno;
}

void tracee_interrupt(const struct tracee *tracee)
{
    if (tracee->state != TRACEE_GONE)
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
}

static void take_status(struct tracee *tracee, int status)
{
    if (!WIFSTOPPED(status) || ptrace(PTRACE_GETREGS, tracee->tid, NULL, &tracee->registers) < 0) {
        tracee->state = TRACEE_GONE;
    } else if (WSTOPSIG(status) == SYSTEM_CALL_STOP) {
        tracee->state = TRACEE_AT_SYSTEM_CALL;
    } else if (status >> 16 != PTRACE_EVENT_STOP) {
        tracee->state = TRACEE_SIGNALLED;
        tracee->signal = WSTOPSIG(status);
    } else {
        tracee->state = TRACEE_STOPPED;
    }
    if (tracee->state != TRACEE_GONE && tracee->state != TRACEE_AT_SYSTEM_CALL &&
        machine_undo_interruption(&tracee->registers))
        tracee_set_registers(tracee, &tracee->registers);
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

void tracee_resume(struct tracee *tracee, bool stops_at_system_calls)
{
    ptrace(stops_at_system_calls ? PTRACE_SYSCALL : PTRACE_CONT, tracee->tid, NULL, (long)tracee->signal);
    tracee->state = TRACEE_RUNNING;
    tracee->signal = 0;
}

bool tracee_set_registers(const struct tracee *tracee, const struct user_regs_struct *registers)
{
    return ptrace(PTRACE_SETREGS, tracee->tid, NULL, registers) == 0;
}

void tracee_release(struct tracee *tracee)
{
    if (tracee->state != TRACEE_GONE && tracee->state != TRACEE_RUNNING) {
        ptrace(PTRACE_DETACH, tracee->tid, NULL, (long)tracee->signal);
        tracee->state = TRACEE_GONE;
    }
}

bool interruption_is_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) || sigismember(&pending, SIGHUP);
}
