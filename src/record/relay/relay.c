/*
 * The program shares this process's group, so that terminals, pipelines and job control treat it as usual. A
 * signal to the group therefore reaches both, and must not be passed on; one to this pid alone must. The
 * kernel does not say which it was, but a signal monitor in the same group gets only the first kind
 * (signal_queue.h):
 *
 *   sent to                      this process   monitor in the group   monitor outside   passed on
 *   this pid                     yes            no                     no                to the program
 *   the group                    yes            yes                    no                no (*)
 *   each process of a service    yes            yes                    yes               no
 *
 * (*) Unless the program has left the group and this process leads it. Untraced, the program would have been
 * the leader, and its setpgid() would have changed nothing. Only then is the monitor outside started.
 */
#include "record/relay/relay.h"

#include "base/io.h"
#include "base/memory.h"
#include "clock/clock.h"
#include "record/relay/foreground.h"
#include "record/relay/process_state.h"
#include "record/relay/signal_queue.h"
#include "record/relay/signals.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define BUSY_POLL_MS 1
#define GROUP_POLL_MS 50
/* The default size follows ulimit -s, which may not fit ulimit -v. */
#define THREAD_STACK_BYTES (256 * KB)

/*
 * There is no lock. The relay's thread owns the struct from its sem_wait() on `started`, which pairs with the
 * sem_post() in relay_follow(), until relay_finish() has joined it. Meanwhile others read only `end_fd`.
 */
struct relay {
    char *const *command;
    pid_t program;
    pthread_t thread;
    sem_t started; /* posted once `program` is final */
    int signal_fd;
    int end_fd;
    struct signal_queue queue;
    bool has_left_group;
    bool is_in_pipeline;
    int stop_signal; /* of a stop of the program that this process has yet to copy */
    bool has_ended;
    struct relay_outcome outcome;
};

void relay_block_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
}

/* Takes the terminal from the program if a later command of the pipeline, such as a pager, has stopped for
 * lack of it. */
static bool take_terminal_back(const struct relay *relay, const siginfo_t *info)
{
    if (!relay->has_left_group || !signal_is_from_terminal(info) ||
        !signal_asks_for_terminal(info->si_signo) || foreground_move(relay->program, getpid()) < 0)
        return false;
    kill(0, SIGCONT);
    return true;
}

static void take_signals(void *context)
{
    struct relay *relay = context;
    sigset_t all;
    sigfillset(&all);
    for (siginfo_t info;
         signal_queue_has_room(&relay->queue) && sigtimedwait(&all, &info, &(struct timespec){0}) > 0;) {
        pid_t sender = signal_sender(&info);
        signal_queue_cancel_opposites(&relay->queue, info.si_signo);
        /* The monitor has continued this process, and can stop doing so. */
        if (sender && sender == relay->queue.monitors[MONITOR_IN_GROUP].pid) {
            signal_monitor_ask(&relay->queue.monitors[MONITOR_IN_GROUP]);
            continue;
        }
        if (signal_is_about_this_process(&info) || take_terminal_back(relay, &info))
            continue;
        if (signal_asks_for_end(info.si_signo) && !process_descends_from(sender, relay->program))
            relay->outcome.was_interrupted = true;
        ARRAY_PUSH(relay->queue.signals,
                   (struct queued_signal){.info = info,
                                          .time = clock_ns(CLOCK_MONOTONIC),
                                          .came_early = !relay->program,
                                          .is_from_program = sender && sender == relay->program});
    }
}

static void gather(struct relay *relay)
{
    signal_queue_update(&relay->queue, take_signals, relay);
}

static void check_group(struct relay *relay)
{
    if (relay->has_left_group || relay->has_ended || getpgrp() != getpid() ||
        getpgid(relay->program) == getpid())
        return;
    relay->has_left_group = true;
    signal_monitor_start(&relay->queue.monitors[MONITOR_OUTSIDE], relay->command, true, &(struct error){0});
}

/*
 * Gives the terminal to a program that has left the group. It is not enough to wait for the program to stop
 * for lack of it: timeout(1) ignores SIGTTIN, and only its child stops. The rest of a pipeline keeps the
 * terminal until the program or a descendant has stopped.
 */
static void lend_terminal(const struct relay *relay)
{
    if (!relay->has_left_group || relay->has_ended ||
        (relay->is_in_pipeline && !process_waits_for_terminal(relay->program, relay->program)) ||
        foreground_move(getpid(), relay->program) < 0)
        return;
    if (!signal_queue_holds(&relay->queue, SIGCONT) &&
        process_waits_for_terminal(relay->program, relay->program))
        kill(-relay->program, SIGCONT);
}

static bool has_reached_program(const struct relay *relay, const struct queued_signal *queued)
{
    return !queued->came_early && (relay->has_left_group ? queued->seen_by[MONITOR_OUTSIDE]
                                                         : queued->seen_by[MONITOR_IN_GROUP] ||
                                                               signal_is_from_terminal(&queued->info));
}

static void pass_on(const struct relay *relay, const struct queued_signal *queued)
{
    bool is_for_group =
        !queued->came_early && (queued->seen_by[MONITOR_IN_GROUP] || signal_is_from_terminal(&queued->info));
    if (queued->is_from_program) {
        /* The program has signalled its parent, as a server does to say that it is ready. */
        if (!is_for_group && relay->queue.monitors[MONITOR_IN_GROUP].pid && getppid())
            signal_resend(getppid(), &queued->info);
    } else if (relay->has_ended) {
        return;
    } else if (is_for_group && getpgid(relay->program) == relay->program) {
        kill(-relay->program, queued->info.si_signo);
    } else {
        signal_resend(relay->program, &queued->info);
    }
}

static bool is_due(const struct relay *relay, const struct queued_signal *queued)
{
    if (relay->has_ended || queued->came_early)
        return true;
    return signal_sender_is_done(signal_sender(&queued->info), queued->time);
}

/* Passes on the signals that are due, in the order of their arrival, and drops those that the program got. */
static void dispatch(struct relay *relay)
{
    uint64_t due_until = 0;
    for (size_t i = 0; i < relay->queue.signals.count && is_due(relay, &relay->queue.signals.items[i]); i++)
        due_until = relay->queue.signals.items[i].time;
    if (due_until) {
        signal_queue_await_monitors(&relay->queue);
        gather(relay);
    }
    check_group(relay);
    lend_terminal(relay);
    size_t kept = 0;
    for (size_t i = 0; i < relay->queue.signals.count; i++) {
        const struct queued_signal *queued = &relay->queue.signals.items[i];
        if (has_reached_program(relay, queued))
            continue;
        if (queued->time <= due_until)
            pass_on(relay, queued);
        else
            relay->queue.signals.items[kept++] = *queued;
    }
    relay->queue.signals.count = kept;
}

static void reap(struct relay *relay)
{
    /* Other children are reaped by the code that started them. The first process of a pid namespace must also
     * reap orphans.
     */
    pid_t wanted = getpid() == 1 ? -1 : relay->program;
    int status;
    for (pid_t pid; !relay->has_ended &&
                    (pid = process_wait(wanted, &status, &relay->outcome.main_thread_took_signal)) > 0;) {
        if (pid == relay->program) {
            relay->stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
            relay->has_ended = WIFEXITED(status) || WIFSIGNALED(status);
            relay->outcome.status = status;
        }
    }
    for (enum monitor_place place = 0; place < MONITOR_PLACES; place++)
        signal_monitor_keep_running(&relay->queue.monitors[place]);
}

/* The program has stopped. This process stops too, so that its parent learns of that. */
static void copy_stop(struct relay *relay)
{
    int number = relay->stop_signal;
    relay->stop_signal = 0;
    /* Untraced, a program that has left the group would not have stopped in two cases: as the group's leader
     * it would have kept the terminal, and the kernel would have dropped SIGTSTP for the group of a session's
     * leader. */
    bool needs_terminal = signal_asks_for_terminal(number);
    if (relay->has_left_group && (needs_terminal ? foreground_move(getpid(), relay->program) == 0
                                                 : number == SIGTSTP && getsid(0) == getpid())) {
        kill(-relay->program, SIGCONT);
        return;
    }
    /* The rest of the pipeline has missed Ctrl-Z, and the shell waits for all of it to stop. */
    if (relay->has_left_group && number == SIGTSTP && foreground_move(relay->program, getpid()) == 0)
        kill(0, SIGTSTP);
    /* Someone may continue or kill the program by its own pid, which a stopped parent cannot notice. */
    signal_monitor_follow(&relay->queue.monitors[MONITOR_IN_GROUP], relay->program, true);
    if (relay->queue.monitors[MONITOR_IN_GROUP].pid || number != SIGSTOP)
        signal_raise_with_default_action(number);
    signal_monitor_ask(&relay->queue.monitors[MONITOR_IN_GROUP]);
}

static void follow(struct relay *relay)
{
    signal_monitor_follow(&relay->queue.monitors[MONITOR_IN_GROUP], relay->program, false);
    while (!relay->has_ended) {
        gather(relay);
        dispatch(relay);
        /* This comes last, since either of those may have taken the program's SIGCHLD. */
        reap(relay);
        if (relay->stop_signal && !relay->queue.signals.count)
            copy_stop(relay);
        else if (!relay->has_ended)
            signal_queue_wait(&relay->queue, signal_queue_has_room(&relay->queue) ? relay->signal_fd : -1,
                              relay->queue.signals.count || relay->queue.reports.count ? BUSY_POLL_MS
                                                                                       : GROUP_POLL_MS);
    }
    gather(relay);
    dispatch(relay);
    if (relay->has_left_group)
        foreground_move(relay->program, getpid());
}

static void *run(void *context)
{
    struct relay *relay = context;
    while (sem_wait(&relay->started) < 0)
        continue;
    if (relay->program)
        follow(relay);
    eventfd_write(relay->end_fd, 1);
    return NULL;
}

static void destroy(struct relay *relay)
{
    signal_queue_deinit(&relay->queue);
    close_pointed_to(&relay->signal_fd);
    close_pointed_to(&relay->end_fd);
    sem_destroy(&relay->started);
    free(relay);
}

static int start_thread(struct relay *relay, struct error *error)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    int failure = pthread_create(&relay->thread, &attributes, run, relay);
    pthread_attr_destroy(&attributes);
    return failure
               ? FAIL(error, EAGAIN, "cannot start a thread: %s; check the limit on processes (ulimit -u)",
                      strerror(failure))
               : 0;
}

int relay_create(char *const *command, struct relay **created, struct error *error)
{
    struct relay *relay = allocate_zeroed(1, sizeof *relay);
    sigset_t all;
    sigfillset(&all);
    relay->command = command;
    relay->is_in_pipeline = foreground_is_shared();
    relay->signal_fd = signalfd(-1, &all, SFD_CLOEXEC);
    relay->end_fd = eventfd(0, EFD_CLOEXEC);
    sem_init(&relay->started, false, 0);
    int result =
        relay->signal_fd < 0 || relay->end_fd < 0
            ? FAIL(error, EMFILE, "cannot wait for signals: %s; check the limit on open files (ulimit -n)",
                   strerror(errno))
            : signal_monitor_start(&relay->queue.monitors[MONITOR_IN_GROUP], command, false, error);
    if (result < 0 || (result = start_thread(relay, error)) < 0) {
        destroy(relay);
        return result;
    }
    take_signals(relay);
    *created = relay;
    return 0;
}

void relay_follow(struct relay *relay, pid_t program)
{
    relay->program = program;
    sem_post(&relay->started);
}

int relay_end_fd(const struct relay *relay)
{
    return relay->end_fd;
}

struct relay_outcome relay_finish(struct relay *relay)
{
    sem_post(&relay->started);
    pthread_join(relay->thread, NULL);
    /* If no program was started, the signals become pending again, since this process may yet exec it. */
    for (size_t i = 0; !relay->program && i < relay->queue.signals.count; i++)
        signal_resend(getpid(), &relay->queue.signals.items[i].info);
    struct relay_outcome outcome = relay->outcome;
    destroy(relay);
    return outcome;
}

int relay_end_like(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    fflush(NULL);
    /* Unlike RLIMIT_CORE, this also holds where cores are piped to a program. */
    prctl(PR_SET_DUMPABLE, 0);
    signal_raise_with_default_action(WTERMSIG(status));
    /* The first process of a pid namespace is immune to the signal. */
    return 128 + WTERMSIG(status);
}
