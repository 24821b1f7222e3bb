/*
 * The program shares this process's group, so that terminals, pipelines and job control treat it as ever. A
 * signal to the group therefore reaches both, and must not be passed on; one to this pid alone must. The
 * kernel does not say which it was, but a signal monitor in the same group gets only the first kind:
 *
 *   sent to                      this process   monitor in the group   monitor outside   passed on
 *   this pid                     yes            no                     no                to the program
 *   the group                    yes            yes                    no                no (*)
 *   each process of a service    yes            yes                    yes               no
 *
 * (*) Unless the program has left the group and this process leads it. Untraced, the program would have been
 * the leader, and its setpgid() would have changed nothing. Only then is the monitor outside started.
 *
 * A supervisor signals processes one by one, and timeout(1) signals its child and then its group. So each
 * signal waits in a queue until its sender has had time to finish, and the monitors' reports wait likewise.
 */
#include "record/relay/relay.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/proc/stat.h"
#include "clock/clock.h"
#include "record/relay/foreground.h"
#include "record/relay/process_state.h"
#include "record/relay/signal_monitor.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* A sender has this long to reach the other processes, and up to the second limit while it is runnable. */
#define SENDER_MIN_NS (50 * NS_PER_MS)
#define SENDER_MAX_NS (500 * NS_PER_MS)
/* One kill() of a group reaches its members a moment apart. */
#define SAME_KILL_NS (2 * NS_PER_MS)
#define ANSWER_TIMEOUT_NS (2 * NS_PER_S)
#define BUSY_POLL_MS 1
#define GROUP_POLL_MS 50
/* Further signals wait in the kernel, within its limits. */
#define QUEUE_LIMIT 4096
/* The default follows ulimit -s, which may not fit ulimit -v. */
#define THREAD_STACK_BYTES (256 * KB)

enum monitor_place {
    IN_GROUP,
    OUTSIDE,
    MONITOR_PLACES,
};

struct arrival {
    siginfo_t info;
    uint64_t time;
    bool came_early; /* before the program existed */
    bool is_from_program;
    bool seen_by[MONITOR_PLACES];
};

struct sighting {
    struct signal_report report; /* its number is 0 once it is used up */
    enum monitor_place place;
    uint64_t time;
    uint64_t matched_at; /* 0 until an arrival has matched it */
};

/* Between relay_follow() and relay_finish(), only the thread uses it. */
struct relay {
    char *const *command;
    pid_t program;
    pthread_t thread;
    sem_t started; /* posted once `program` is final */
    int signals;
    int end_fd;
    struct signal_monitor monitors[MONITOR_PLACES];
    ARRAY(struct arrival) arrivals;
    ARRAY(struct sighting) sightings;
    bool has_left_group;
    bool is_in_pipeline;
    int stop_signal; /* of a stop of the program that this process has yet to copy */
    bool has_ended;
    struct relay_outcome outcome;
};

bool signal_asks_for_end(int number)
{
    /* A blocked signal arrives even if it is ignored, as this one is under nohup. */
    struct sigaction action;
    if (number == SIGHUP)
        return sigaction(number, NULL, &action) < 0 || action.sa_handler != SIG_IGN;
    return number == SIGINT || number == SIGQUIT || number == SIGTERM;
}

static bool signal_asks_for_terminal(int number)
{
    return number == SIGTTIN || number == SIGTTOU;
}

static bool signal_stops(int number)
{
    return number == SIGTSTP || signal_asks_for_terminal(number);
}

void relay_block_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
}

static void raise_with_default_action(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
}

static bool is_from_terminal(const siginfo_t *info)
{
    int number = info->si_signo;
    return info->si_code == SI_KERNEL &&
           (number == SIGINT || number == SIGQUIT || number == SIGWINCH || signal_stops(number));
}

/* Its children's states, its broken pipes, its limits and its leases are no business of the program's. */
static bool is_about_this_process(const siginfo_t *info)
{
    if (info->si_code == SI_KERNEL)
        return info->si_signo == SIGXCPU;
    return info->si_code > 0 || (info->si_code == SI_USER && info->si_pid == getpid());
}

static pid_t sender_of(const siginfo_t *info)
{
    return info->si_code == SI_USER || info->si_code == SI_QUEUE || info->si_code == SI_TKILL ? info->si_pid
                                                                                              : 0;
}

static void remove_arrival(struct relay *relay, size_t index)
{
    struct arrival *at = &relay->arrivals.items[index];
    memmove(at, at + 1, (--relay->arrivals.count - index) * sizeof *at);
}

/* As in the kernel, SIGCONT cancels the stop signals that are pending, and each of them cancels SIGCONT. */
static void cancel_opposites(struct relay *relay, int number)
{
    for (size_t i = relay->arrivals.count; (number == SIGCONT || signal_stops(number)) && i-- > 0;) {
        int queued = relay->arrivals.items[i].info.si_signo;
        if (number == SIGCONT ? signal_stops(queued) : queued == SIGCONT)
            remove_arrival(relay, i);
    }
}

/* For a later command of the pipeline, such as a pager, that has stopped for lack of it. */
static bool take_terminal_back(const struct relay *relay, const siginfo_t *info)
{
    if (!relay->has_left_group || !is_from_terminal(info) || !signal_asks_for_terminal(info->si_signo) ||
        !foreground_move(relay->program, getpid()))
        return false;
    kill(0, SIGCONT);
    return true;
}

static void take_arrivals(struct relay *relay)
{
    sigset_t all;
    sigfillset(&all);
    for (siginfo_t info;
         relay->arrivals.count < QUEUE_LIMIT && sigtimedwait(&all, &info, &(struct timespec){0}) > 0;) {
        pid_t sender = sender_of(&info);
        cancel_opposites(relay, info.si_signo);
        if (sender && sender == relay->monitors[IN_GROUP].pid) {
            signal_monitor_ask(&relay->monitors[IN_GROUP]);
            continue;
        }
        if (is_about_this_process(&info) || take_terminal_back(relay, &info))
            continue;
        if (signal_asks_for_end(info.si_signo) && !process_descends_from(sender, relay->program))
            relay->outcome.was_interrupted = true;
        ARRAY_PUSH(relay->arrivals, (struct arrival){.info = info,
                                                     .time = clock_ns(CLOCK_MONOTONIC),
                                                     .came_early = !relay->program,
                                                     .is_from_program = sender && sender == relay->program});
    }
}

static void take_sightings(struct relay *relay)
{
    for (enum monitor_place place = 0; place < MONITOR_PLACES; place++)
        for (struct signal_report report; signal_monitor_read(&relay->monitors[place], &report);)
            ARRAY_PUSH(relay->sightings, (struct sighting){report, place, clock_ns(CLOCK_MONOTONIC), 0});
}

static bool sender_is_done(pid_t sender, uint64_t since)
{
    uint64_t age = clock_ns(CLOCK_MONOTONIC) - since;
    if (age < SENDER_MIN_NS || age >= SENDER_MAX_NS || !sender)
        return age >= SENDER_MIN_NS;
    char state = proc_stat_of(sender).state;
    return state != 'R' && state != 'D';
}

/* Real-time signals are counted. Copies of any other may merge, so one sighting covers all that are queued.
 */
static void match(struct relay *relay, struct sighting *sighting)
{
    for (size_t i = 0; i < relay->arrivals.count && sighting->report.number; i++) {
        struct arrival *arrival = &relay->arrivals.items[i];
        bool is_counted = sighting->report.number >= SIGRTMIN;
        if (arrival->info.si_signo != sighting->report.number ||
            (is_counted &&
             (arrival->seen_by[sighting->place] || arrival->info.si_code != sighting->report.code)))
            continue;
        arrival->seen_by[sighting->place] = true;
        sighting->matched_at = sighting->matched_at ? sighting->matched_at : clock_ns(CLOCK_MONOTONIC);
        sighting->report.number = is_counted ? 0 : sighting->report.number;
    }
}

static bool is_stale(const struct sighting *sighting)
{
    return sighting->matched_at ? clock_ns(CLOCK_MONOTONIC) - sighting->matched_at > SAME_KILL_NS
                                : sender_is_done(sighting->report.sender, sighting->time);
}

static void gather(struct relay *relay)
{
    /* They are judged before the signals are read, so that none goes while its partner is pending. */
    size_t stale = 0;
    while (relay->arrivals.count < QUEUE_LIMIT && stale < relay->sightings.count &&
           is_stale(&relay->sightings.items[stale]))
        stale++;
    take_sightings(relay);
    take_arrivals(relay);
    size_t kept = 0;
    for (size_t i = 0; i < relay->sightings.count; i++) {
        struct sighting *sighting = &relay->sightings.items[i];
        match(relay, sighting);
        if (i >= stale && sighting->report.number)
            relay->sightings.items[kept++] = *sighting;
    }
    relay->sightings.count = kept;
}

static void wait_for_input(const struct relay *relay, bool signals_too, int ms)
{
    struct pollfd inputs[MONITOR_PLACES + 1] = {
        [MONITOR_PLACES] = {signals_too ? relay->signals : -1, POLLIN, 0}};
    for (enum monitor_place place = 0; place < MONITOR_PLACES; place++)
        inputs[place] =
            (struct pollfd){relay->monitors[place].pid ? relay->monitors[place].socket : -1, POLLIN, 0};
    poll(inputs, COUNT_OF(inputs), ms);
}

/* A monitor may not have had the CPU yet. */
static void catch_up_with_monitors(struct relay *relay)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + ANSWER_TIMEOUT_NS;
    for (struct signal_monitor *monitor = relay->monitors; monitor < relay->monitors + MONITOR_PLACES;
         monitor++) {
        signal_monitor_ask(monitor);
        while (monitor->answered != monitor->asked && clock_ns(CLOCK_MONOTONIC) < deadline) {
            wait_for_input(relay, false, BUSY_POLL_MS);
            take_sightings(relay);
        }
    }
    gather(relay);
}

static void check_group(struct relay *relay)
{
    if (relay->has_left_group || relay->has_ended || getpgrp() != getpid() ||
        getpgid(relay->program) == getpid())
        return;
    relay->has_left_group = true;
    signal_monitor_start(&relay->monitors[OUTSIDE], relay->command, true, &(struct error){0});
}

/*
 * It may never stop for lack of the terminal: timeout(1) ignores SIGTTIN, and only its child stops. The rest
 * of a pipeline keeps the terminal until that happens.
 */
static void lend_terminal(const struct relay *relay)
{
    if (!relay->has_left_group || relay->has_ended ||
        (relay->is_in_pipeline && !process_waits_for_terminal(relay->program, relay->program)) ||
        !foreground_move(getpid(), relay->program))
        return;
    for (size_t i = 0; i < relay->arrivals.count; i++)
        if (relay->arrivals.items[i].info.si_signo == SIGCONT)
            return;
    if (process_waits_for_terminal(relay->program, relay->program))
        kill(-relay->program, SIGCONT);
}

static bool has_reached_program(const struct relay *relay, const struct arrival *arrival)
{
    return !arrival->came_early &&
           (relay->has_left_group ? arrival->seen_by[OUTSIDE]
                                  : arrival->seen_by[IN_GROUP] || is_from_terminal(&arrival->info));
}

static void send_signal(pid_t pid, const siginfo_t *info)
{
    /* The kernel lets a queued signal keep its sender and its value. */
    if (info->si_code < 0 && info->si_code != SI_TKILL)
        syscall(SYS_rt_sigqueueinfo, pid, info->si_signo, info);
    else
        kill(pid, info->si_signo);
}

static void pass_on(const struct relay *relay, const struct arrival *arrival)
{
    bool is_for_group =
        !arrival->came_early && (arrival->seen_by[IN_GROUP] || is_from_terminal(&arrival->info));
    if (arrival->is_from_program) {
        /* It has signalled its parent, as a server does to say that it is ready. */
        if (!is_for_group && relay->monitors[IN_GROUP].pid && getppid())
            send_signal(getppid(), &arrival->info);
    } else if (relay->has_ended) {
        return;
    } else if (is_for_group && getpgid(relay->program) == relay->program) {
        kill(-relay->program, arrival->info.si_signo);
    } else {
        send_signal(relay->program, &arrival->info);
    }
}

static bool is_due(const struct relay *relay, const struct arrival *arrival)
{
    if (relay->has_ended || arrival->came_early)
        return true;
    return sender_is_done(sender_of(&arrival->info), arrival->time);
}

/* In the order of their arrival. */
static void dispatch(struct relay *relay)
{
    uint64_t due_until = 0;
    for (size_t i = 0; i < relay->arrivals.count && is_due(relay, &relay->arrivals.items[i]); i++)
        due_until = relay->arrivals.items[i].time;
    if (due_until)
        catch_up_with_monitors(relay);
    check_group(relay);
    lend_terminal(relay);
    size_t kept = 0;
    for (size_t i = 0; i < relay->arrivals.count; i++) {
        const struct arrival *arrival = &relay->arrivals.items[i];
        if (has_reached_program(relay, arrival))
            continue;
        if (arrival->time <= due_until)
            pass_on(relay, arrival);
        else
            relay->arrivals.items[kept++] = *arrival;
    }
    relay->arrivals.count = kept;
}

static void reap(struct relay *relay)
{
    /* Other children are their starters' to wait for. The first process of a pid namespace also gets orphans.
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
        signal_monitor_keep_running(&relay->monitors[place]);
}

static void copy_stop(struct relay *relay)
{
    int number = relay->stop_signal;
    relay->stop_signal = 0;
    /* By leaving the group, it has lost a terminal that it would have kept as the group's leader. */
    bool needs_terminal = signal_asks_for_terminal(number);
    /* And the kernel would have dropped SIGTSTP for the group of a session's leader. */
    if (relay->has_left_group && (needs_terminal ? foreground_move(getpid(), relay->program)
                                                 : number == SIGTSTP && getsid(0) == getpid())) {
        kill(-relay->program, SIGCONT);
        return;
    }
    /* The rest of the pipeline has missed Ctrl-Z, and the shell waits for all of it to stop. */
    if (relay->has_left_group && number == SIGTSTP && foreground_move(relay->program, getpid()))
        kill(0, SIGTSTP);
    /* Someone may continue or kill the program by its own pid, and a stopped parent does not hear of that. */
    signal_monitor_watch(&relay->monitors[IN_GROUP], relay->program, true);
    if (relay->monitors[IN_GROUP].pid || number != SIGSTOP)
        raise_with_default_action(number);
    signal_monitor_ask(&relay->monitors[IN_GROUP]);
}

static void follow(struct relay *relay)
{
    signal_monitor_watch(&relay->monitors[IN_GROUP], relay->program, false);
    while (!relay->has_ended) {
        gather(relay);
        dispatch(relay);
        /* Last, since either of those may have taken its SIGCHLD. */
        reap(relay);
        if (relay->stop_signal && !relay->arrivals.count)
            copy_stop(relay);
        else if (!relay->has_ended)
            wait_for_input(relay, relay->arrivals.count < QUEUE_LIMIT,
                           relay->arrivals.count || relay->sightings.count ? BUSY_POLL_MS : GROUP_POLL_MS);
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
    for (enum monitor_place place = 0; place < MONITOR_PLACES; place++)
        signal_monitor_stop(&relay->monitors[place]);
    close_pointed_to(&relay->signals);
    close_pointed_to(&relay->end_fd);
    sem_destroy(&relay->started);
    free(relay->arrivals.items);
    free(relay->sightings.items);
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
    relay->signals = signalfd(-1, &all, SFD_CLOEXEC);
    relay->end_fd = eventfd(0, EFD_CLOEXEC);
    sem_init(&relay->started, false, 0);
    int result =
        relay->signals < 0 || relay->end_fd < 0
            ? FAIL(error, EMFILE, "cannot wait for signals: %s; check the limit on open files (ulimit -n)",
                   strerror(errno))
            : signal_monitor_start(&relay->monitors[IN_GROUP], command, false, error);
    if (result < 0 || (result = start_thread(relay, error)) < 0) {
        destroy(relay);
        return result;
    }
    take_arrivals(relay);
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
    /* They are pending again, for a program that this process may yet become. */
    for (size_t i = 0; !relay->program && i < relay->arrivals.count; i++)
        send_signal(getpid(), &relay->arrivals.items[i].info);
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
    raise_with_default_action(WTERMSIG(status));
    /* The first process of a pid namespace is immune. */
    return 128 + WTERMSIG(status);
}
