#include "control/session.h"

#include "attach/attach.h"
#include "base/io.h"
#include "base/parse.h"
#include "base/text.h"
#include "control/source.h"
#include "trail/feed.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define TICK_NS (200 * NS_PER_MS)
#define EXIT_CHECK_NS (20 * NS_PER_MS)
#define HEARTBEAT_NS (50 * NS_PER_MS)
/* After the command has ended, a descendant has this long to make its first traced call. */
#define GRACE_NS (500 * NS_PER_MS)

static sigset_t held_signals(void)
{
    static const int signals[] = {SIGCHLD, SIGINT,  SIGQUIT, SIGTERM, SIGHUP,
                                  SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&set, signals[i]);
    return set;
}

void session_hold_signals(void)
{
    sigset_t held = held_signals();
    sigprocmask(SIG_BLOCK, &held, NULL);
    signal(SIGCHLD, SIG_DFL);
}

static void add_cpus_listed_in(const char *path, cpu_set_t *cpus)
{
    char list[4096];
    if (read_short_file(path, sizeof list, list) == 0)
        parse_cpu_list(list, cpus);
}

/* The program keeps the affinity that it was started with; only the recorder moves. */
static void keep_off_isolated_cpus(void)
{
    cpu_set_t isolated;
    cpu_set_t allowed;
    CPU_ZERO(&isolated);
    add_cpus_listed_in("/sys/devices/system/cpu/isolated", &isolated);
    add_cpus_listed_in("/sys/devices/system/cpu/nohz_full", &isolated);
    if (!CPU_COUNT(&isolated) || sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return;
    cpu_set_t others;
    CPU_ZERO(&others);
    add_cpus_listed_in("/sys/devices/system/cpu/online", &others);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &isolated)) {
            CPU_CLR(cpu, &allowed);
            CPU_CLR(cpu, &others);
        }
    }
    sched_setaffinity(0, sizeof allowed, CPU_COUNT(&allowed) ? &allowed : &others);
}

struct heart {
    pthread_t thread;
    struct trail_header *header;
    uint32_t has_stopped;
};

/* On a thread of its own, so that writers go on waiting while a slow disk holds up the recorder. */
static void *beat(void *context)
{
    struct heart *heart = context;
    for (; !LOAD(heart->has_stopped); futex_wait(&heart->has_stopped, false, HEARTBEAT_NS))
        FETCH_ADD(heart->header->heartbeat, 1);
    return NULL;
}

/* Returns whether any descendant is left. */
static bool reap(struct session *session, bool *ended)
{
    for (;;) {
        int status;
        pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
        if (pid <= 0)
            return pid == 0;
        if (pid == session->child && !*ended) {
            session->status = status;
            *ended = true;
        }
    }
}

static bool is_descendant(pid_t pid)
{
    while (pid > 1 && pid != getpid()) {
        char path[32];
        char status[1024];
        snprintf(path, sizeof path, "/proc/%d/status", pid);
        const char *parent =
            read_short_file(path, sizeof status, status) == 0 ? strstr(status, "\nPPid:") : NULL;
        pid = parent ? (pid_t)strtol(parent + strlen("\nPPid:"), NULL, 10) : 0;
    }
    return pid == getpid();
}

/* Sleeps. Returns the number of a signal that someone meant for the command, or 0. */
static int wait_for_signal(uint64_t ns, bool *from_terminal)
{
    sigset_t held = held_signals();
    siginfo_t info;
    struct timespec pause = timespec_of(ns);
    int number = sigtimedwait(&held, &info, &pause);
    if (number < 0 || number == SIGCHLD || number == SIGPIPE || number == SIGXFSZ)
        return 0;
    *from_terminal = info.si_code == SI_KERNEL;
    /* The program has signalled its own group, or its parent. */
    return !*from_terminal && is_descendant(info.si_pid) ? 0 : number;
}

static void wait_until_done(struct session *session, struct recorder *recorder)
{
    bool ended = false;
    bool interrupted = false;
    uint64_t last_activity = 0;
    uint64_t next_tick = clock_ns(CLOCK_MONOTONIC) + TICK_NS;
    for (;;) {
        bool from_terminal = false;
        uint64_t pause = session->keeper ? keeper_poll(session->keeper) : TICK_NS;
        int number =
            wait_for_signal(min_u64(pause, recorder ? recorder_poll(recorder) : TICK_NS), &from_terminal);
        /* The terminal has sent it to the command too. A hangup it sends to a session's leader alone. */
        if (number && !ended && (!from_terminal || number == SIGHUP))
            kill(session->child, number);
        if (number && number != SIGUSR1 && number != SIGUSR2)
            interrupted = true;

        uint64_t now = clock_ns(CLOCK_MONOTONIC);
        if (!ended || (recorder && recorder_has_writers(recorder)))
            last_activity = now;
        session->left_descendants = reap(session, &ended);
        if (ended &&
            (!session->left_descendants || interrupted || !recorder || now - last_activity > GRACE_NS))
            return;
        if (recorder && now >= next_tick) {
            next_tick = now + TICK_NS;
            struct recorder_totals totals = recorder_totals(recorder);
            session->tick(&totals, ended && last_activity == now);
        }
    }
}

static uint64_t children_cpu_ns(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_S +
           (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * NS_PER_US;
}

static void stay_attached(struct session *session, struct recorder *recorder)
{
    clockid_t cpu_clock;
    bool has_clock = clock_getcpuclockid(session->target->pid, &cpu_clock) == 0;
    uint64_t first_cpu_ns = has_clock ? clock_ns(cpu_clock) : 0;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    uint64_t end = session->duration_ns ? now + session->duration_ns : UINT64_MAX;
    uint64_t next_tick = now + TICK_NS;
    for (uint64_t next_check = now; now < end; now = clock_ns(CLOCK_MONOTONIC)) {
        if (now >= next_check) {
            next_check = now + EXIT_CHECK_NS;
            session->cpu_ns =
                max_u64(session->cpu_ns, has_clock ? excess_over(clock_ns(cpu_clock), first_cpu_ns) : 0);
            if (!live_count_members(session->instance->live) || !target_is_alive(session->target))
                break;
        }
        if (now >= next_tick) {
            next_tick = now + TICK_NS;
            struct recorder_totals totals = recorder_totals(recorder);
            session->tick(&totals, false);
        }
        uint64_t pause =
            min_u64(session->keeper ? keeper_poll(session->keeper) : TICK_NS, recorder_poll(recorder));
        int number = wait_for_signal(min_u64(pause, min_u64(end, next_check) - now), &(bool){0});
        if (number && number != SIGUSR1 && number != SIGUSR2)
            break;
    }
}

/* The rings close first, since nobody drains them while the code is being restored. */
static void let_go(const struct session *session)
{
    struct error error;
    struct live_trail *live = session->instance->live;
    live_instance_switch(session->instance, false);
    if (detach_processes(live, 0, &error) < 0)
        session->say(error.text);
    STORE(live->trail.header->is_over, true);
}

static int begin(struct session *session, struct error *error)
{
    struct live_trail *live = session->instance->live;
    if (session->launch)
        return session->child = launch_start(session->launch, live, error);
    /* Nobody would drain the rings while the stops go on. */
    bool is_on = LOAD(session->instance->head->on);
    live_instance_switch(session->instance, false);
    int result = attach_process(session->target, live, error);
    feed_await(live, TOP_INSTANCE);
    live_instance_switch(session->instance, is_on);
    return result;
}

static void describe_command(const struct session *session, char *command, size_t size)
{
    snprintf(command, size, "%s", session->launch ? "" : session->target->name);
    for (size_t i = 0; session->launch && session->launch->arguments[i]; i++)
        text_append(command, size, " ", session->launch->arguments[i]);
}

int session_exit_status(const struct session *session)
{
    return WIFSIGNALED(session->status) ? 128 + WTERMSIG(session->status) : WEXITSTATUS(session->status);
}

static int run_and_record(struct session *session, struct error *error)
{
    struct live_trail *live = session->instance->live;
    /* Orphans become our children, so that we know when the last one has ended. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    char command[1024];
    describe_command(session, command, sizeof command);
    struct recorder *recorder =
        recorder_create(session->instance, session->output, session->use != TRAIL_FLIGHT, command);
    int failure = recorder_totals(recorder).failure;
    int result =
        failure ? FAIL(error, EIO, "cannot write the output: %s; free some space, or choose another with -o",
                       strerrordesc_np(-failure))
                : begin(session, error);
    if (result < 0) {
        recorder_destroy(recorder);
        return result;
    }

    keep_off_isolated_cpus();
    struct heart heart = {.header = live->trail.header};
    bool beating = session->use == TRAIL_LOSSLESS && pthread_create(&heart.thread, NULL, beat, &heart) == 0;
    if (session->instance->settings.max_snapshots)
        session->keeper = keeper_create(session->instance, session->snapshot_path, command, session->say);
    if (session->launch) {
        wait_until_done(session, recorder);
        session->cpu_ns = children_cpu_ns();
        STORE(live->trail.header->is_over, true);
    } else {
        stay_attached(session, recorder);
        let_go(session);
    }
    sources_stop(session->instance);
    live_instance_retire(session->instance);
    if (beating) {
        STORE(heart.has_stopped, true);
        futex_wake_all(&heart.has_stopped);
        pthread_join(heart.thread, NULL);
    }
    if (session->keeper) {
        session->has_lost_snapshot = !keeper_finish(session->keeper);
        recorder_take_history(recorder, keeper_history(session->keeper));
    }
    if (!session->launch)
        recorder_finish(recorder, ENDING_UNKNOWN, 0);
    else if (WIFSIGNALED(session->status))
        recorder_finish(recorder, ENDING_SIGNAL, (uint32_t)WTERMSIG(session->status));
    else
        recorder_finish(recorder, ENDING_EXIT, (uint32_t)WEXITSTATUS(session->status));
    session->totals = recorder_totals(recorder);
    if (session->keeper)
        keeper_destroy(session->keeper);
    recorder_destroy(recorder);
    return 0;
}

int session_run(struct session *session, struct error *error)
{
    if (session->output >= 0)
        return run_and_record(session, error);
    session->child = launch_start(session->launch, session->instance->live, error);
    if (session->child < 0)
        return session->child;
    wait_until_done(session, NULL);
    return 0;
}
