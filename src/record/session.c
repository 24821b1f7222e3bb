#include "record/session.h"

#include "attach/attach.h"
#include "base/io.h"
#include "base/parse.h"
#include "base/text.h"
#include "collect/supervisor.h"
#include "probe/result_types.h"
#include "record/calibration/calibration.h"
#include "record/descendants.h"
#include "record/diagnostics/unseen.h"
#include "record/relay/inheritance.h"
#include "record/relay/signals.h"
#include "record/span_misses.h"
#include "shm/change.h"
#include "shm/collector.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define TICK_NS (200 * NS_PER_MS)
#define EXIT_CHECK_NS (20 * NS_PER_MS)
#define SEARCH_INTERVAL_NS (500 * NS_PER_MS)
#define HEARTBEAT_NS (50 * NS_PER_MS)
/* After the command has ended, a descendant has this long to make its first traced call. */
#define GRACE_NS (500 * NS_PER_MS)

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

struct heartbeat {
    pthread_t thread;
    struct trail_header *header;
    uint32_t has_stopped; /* a futex, which run_and_record() sets and wakes */
};

/* Writers of a lossless recording wait for room only while `waits.heartbeat` rises. This has a thread
 * of its own, so that they go on waiting while a slow disk holds up the recorder. */
static void *send_heartbeats(void *context)
{
    struct heartbeat *heartbeat = context;
    for (; !LOAD(heartbeat->has_stopped); futex_wait(&heartbeat->has_stopped, false, HEARTBEAT_NS))
        FETCH_ADD(heartbeat->header->waits.heartbeat, 1);
    return NULL;
}

static void notice_end(void *context, uint32_t pid)
{
    const struct session *session = context;
    crash_monitor_notice_end(session->crashes, session->sampler, pid);
}

/* With no function traced, nobody asks where the untraced time went, and a timer would disturb a real-time
 * program. */
static void start_sampling(struct session *session, pid_t pid, const pid_t *threads, size_t count)
{
    const struct settings *settings = &session->instance->settings;
    bool is_wanted = settings_trace_functions(settings) || session->sampling == SAMPLING_ALWAYS;
    struct sampler_plan plan = {
        .sampling = is_wanted ? session->sampling : SAMPLING_NEVER,
        .measures_time = unseen_matters(settings) && !(settings->options & OPTION_PREFAULT),
        .is_running = !session->launch,
        .pid = (uint32_t)pid,
        .on_end = notice_end,
        .context = session,
    };
    session->crashes = crash_monitor_create(&session->instance->live->trail, (uint32_t)pid, session->launch);
    session->sampler = sampler_create(plan, threads, count);
}

static void sample_command(void *session, pid_t child)
{
    start_sampling(session, child, &child, 1);
}

static uint64_t poll_samples(const struct session *session)
{
    crash_monitor_poll(session->crashes);
    return sampler_poll(session->sampler);
}

/* Does what is due. Returns how many nanoseconds may pass before the next call. */
static uint64_t poll_once(struct session *session, struct recorder *recorder, bool is_lingering)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (now >= session->next_tick_ns) {
        struct recorder_totals totals = recorder_totals(recorder);
        if (session->next_tick_ns)
            session->tick(&totals, is_lingering);
        session->next_tick_ns = now + TICK_NS;
        /* The heartbeat's own thread may not have started, for a limit on processes. */
        FETCH_ADD(session->instance->live->trail.header->waits.heartbeat, 1);
    }
    /* The samples come first: explaining a crash needs the shadow stacks of dead processes, which
     * recorder_poll() frees. */
    uint64_t pause = min_u64(poll_samples(session), TICK_NS);
    if (session->snapshot_writer)
        pause = min_u64(pause, snapshot_writer_poll(session->snapshot_writer));
    return min_u64(pause, recorder_poll(recorder));
}

/* With no command to stand in for, this process is stopped like any other. */
static void accept_job_control(void)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTSTP);
    sigaddset(&stops, SIGTTIN);
    sigaddset(&stops, SIGTTOU);
    pthread_sigmask(SIG_UNBLOCK, &stops, NULL);
}

/* Sleeps, while no command runs. Returns whether the recording is to end. */
static bool wait_for_interrupt(const struct session *session, uint64_t ns)
{
    sigset_t endings;
    sigemptyset(&endings);
    for (int number = 1; number < SIGRTMIN; number++)
        if (signal_asks_for_end(number) || number == SIGALRM || number == SIGXCPU)
            sigaddset(&endings, number);
    siginfo_t info;
    struct timespec pause = timespec_of(ns);
    if (sigtimedwait(&endings, &info, &pause) < 0)
        return false;
    /* A child of the command may signal its own group. */
    return !session->launch || info.si_code != SI_USER ||
           !descendants_include(session->instance->live, info.si_pid);
}

/*
 * After the command has ended, its daemons are recorded for as long as they live. The trail says who has made
 * traced calls, but only a search shows that they descend from the command: its pids may be stale or
 * scribbled.
 */
static void linger(struct session *session, struct recorder *recorder, bool was_interrupted)
{
    const struct live_trail *live = session->instance->live;
    enum presence presence = descendants_find(live);
    uint64_t last_search = clock_ns(CLOCK_MONOTONIC);
    uint64_t last_activity = last_search;
    while (presence != PRESENCE_NONE && !was_interrupted) {
        uint64_t now = clock_ns(CLOCK_MONOTONIC);
        enum writers writers = recorder_find_writers(recorder);
        bool has_writers =
            writers == WRITERS_ALIVE || (writers == WRITERS_FOREIGN && presence == PRESENCE_CERTAIN);
        if (has_writers)
            last_activity = now;
        else if (now - last_activity > GRACE_NS)
            break;
        was_interrupted =
            wait_for_interrupt(session, min_u64(poll_once(session, recorder, has_writers), EXIT_CHECK_NS));
        if (now - last_search > (has_writers ? SEARCH_INTERVAL_NS : EXIT_CHECK_NS)) {
            presence = descendants_find(live);
            last_search = clock_ns(CLOCK_MONOTONIC);
        }
    }
    session->left_descendants =
        presence == PRESENCE_CERTAIN ||
        (presence == PRESENCE_POSSIBLE && recorder_find_writers(recorder) == WRITERS_ALIVE);
}

static void follow_command(struct session *session, struct recorder *recorder)
{
    struct pollfd end = {relay_end_fd(session->relay), POLLIN, 0};
    while (!end.revents) {
        struct timespec pause = timespec_of(poll_once(session, recorder, false));
        ppoll(&end, 1, &pause, NULL);
        if (shared_stderr_is_unused(&session->shared_stderr, session->child))
            shared_stderr_release(&session->shared_stderr);
    }
    shared_stderr_deinit(&session->shared_stderr);
    struct relay_outcome outcome = relay_finish(session->relay);
    session->status = outcome.status;
    poll_samples(session);
    crash_monitor_explain(session->crashes, session->sampler, outcome.status,
                          outcome.main_thread_took_signal);
    accept_job_control();
    linger(session, recorder, outcome.was_interrupted);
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
    accept_job_control();
    for (uint64_t next_check = now; now < end; now = clock_ns(CLOCK_MONOTONIC)) {
        if (now >= next_check) {
            next_check = now + EXIT_CHECK_NS;
            session->cpu_ns =
                max_u64(session->cpu_ns, has_clock ? excess_over(clock_ns(cpu_clock), first_cpu_ns) : 0);
            if (!live_count_processes(session->instance->live) || !target_is_alive(session->target))
                break;
        }
        uint64_t pause = poll_once(session, recorder, false);
        if (wait_for_interrupt(session, min_u64(pause, min_u64(end, next_check) - now)))
            break;
    }
}

/* The rings close first, since nobody drains them while the code is being restored. */
static void detach(const struct session *session)
{
    struct error error;
    struct live_trail *live = session->instance->live;
    live_instance_switch(session->instance, false);
    if (detach_processes(live, 0, &error) < 0)
        session->say(error.text);
    STORE(live->trail.header->is_over, true);
}

static int start_command(struct session *session, struct error *error)
{
    inheritance_take();
    session->launch->prepare_child = inheritance_give;
    int result = relay_create(session->launch->arguments, &session->relay, error);
    if (result == 0 && (result = launch_start(session->launch, session->instance->live, error)) < 0)
        relay_finish(session->relay);
    if (result < 0) {
        inheritance_give();
        session->lacks_processes = result == -EAGAIN;
        return result;
    }
    session->child = result;
    shared_stderr_init(&session->shared_stderr);
    inheritance_close_descriptors();
    relay_follow(session->relay, session->child);
    return 0;
}

static int begin(struct session *session, struct error *error)
{
    struct live_trail *live = session->instance->live;
    if (session->launch) {
        session->launch->on_child_forked = sample_command;
        session->launch->context = session;
        return start_command(session, error);
    }
    /* Tracing is off during the attach, since nobody drains the rings meanwhile. */
    bool is_on = LOAD(session->instance->head->on);
    live_instance_switch(session->instance, false);
    int result = attach_process(session->target, live, error);
    collector_await(live, TOP_INSTANCE);
    if (result == 0) {
        struct thread_ids threads = target_threads(session->target);
        start_sampling(session, session->target->pid, threads.items, threads.count);
        free(threads.items);
    }
    live_instance_switch(session->instance, is_on);
    return result;
}

static void describe_command(const struct session *session, char *command, size_t size)
{
    snprintf(command, size, "%s", session->launch ? "" : session->target->name);
    for (size_t i = 0; session->launch && session->launch->arguments[i]; i++)
        text_append(command, size, " ", session->launch->arguments[i]);
}

/* The recorder's threads end first, since they would disturb the measuring. */
static void save_calibration(const struct session *session, struct recorder *recorder)
{
    recorder_stop_streaming(recorder);
    struct error error;
    struct file_calibration calibration;
    if (calibrate(session->instance, &calibration, &error) < 0) {
        AUTO_FREE char *sentence = string_format(
            "the hooks' cost could not be measured, so profiles will include it: %s", error.text);
        session->say(sentence);
    }
    recorder_save_calibration(recorder, &calibration);
}

static int run_and_record(struct session *session, struct error *error)
{
    struct live_trail *live = session->instance->live;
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
    struct heartbeat heartbeat = {.header = live->trail.header};
    bool has_heartbeat = session->use == TRAIL_LOSSLESS &&
                         pthread_create(&heartbeat.thread, NULL, send_heartbeats, &heartbeat) == 0;
    if (session->instance->settings.max_snapshots)
        session->snapshot_writer = snapshot_writer_create(session->instance, session->snapshot_path, command,
                                                          session->say, &session->snapshots);
    if (session->launch) {
        follow_command(session, recorder);
        session->cpu_ns = children_cpu_ns();
        STORE(live->trail.header->is_over, true);
    } else {
        stay_attached(session, recorder);
        poll_samples(session);
        /* The sampler misses the end if it has miscounted a thread that was just leaving. */
        if (!target_has_memory(session->target))
            notice_end(session, (uint32_t)session->target->pid);
        session->has_new_program = attach_finds_new_program(session->target);
        detach(session);
    }
    poll_samples(session);
    crash_monitor_finish(session->crashes);
    untraced_publish_rest(&live->trail);
    collectors_stop(session->instance);
    span_misses_publish(session->instance);
    live_instance_retire(session->instance);
    if (has_heartbeat) {
        STORE(heartbeat.has_stopped, true);
        futex_wake_all(&heartbeat.has_stopped);
        pthread_join(heartbeat.thread, NULL);
    }
    /* Descendants that outlive the recording have nobody to wait for. */
    STORE(live->trail.header->waits.stale_heartbeat, LOAD(live->trail.header->waits.heartbeat));
    if (session->snapshot_writer) {
        session->has_lost_snapshot = snapshot_writer_finish(session->snapshot_writer) < 0;
        recorder_take_history(recorder, snapshot_writer_history(session->snapshot_writer));
    }
    result_types_publish(session->instance);
    save_calibration(session, recorder);
    if (!session->launch)
        recorder_finish(recorder, ENDING_UNKNOWN, 0);
    else if (WIFSIGNALED(session->status))
        recorder_finish(recorder, ENDING_SIGNAL, (uint32_t)WTERMSIG(session->status));
    else
        recorder_finish(recorder, ENDING_EXIT, (uint32_t)WEXITSTATUS(session->status));
    session->totals = recorder_totals(recorder);
    if (session->snapshot_writer)
        snapshot_writer_destroy(session->snapshot_writer);
    recorder_destroy(recorder);
    return 0;
}

static void await_command(struct session *session)
{
    struct pollfd end = {relay_end_fd(session->relay), POLLIN, 0};
    while (session->shared_stderr.is_held && poll(&end, 1, EXIT_CHECK_NS / NS_PER_MS) <= 0) {
        if (shared_stderr_is_in_the_way(&session->shared_stderr, session->child)) {
            session->report_early(session->context);
            shared_stderr_release(&session->shared_stderr);
        }
    }
    session->status = relay_finish(session->relay).status;
    shared_stderr_deinit(&session->shared_stderr);
}

int session_run(struct session *session, struct error *error)
{
    if (session->output >= 0)
        return run_and_record(session, error);
    int result = start_command(session, error);
    if (result == 0)
        await_command(session);
    return result;
}

void session_deinit(struct session *session)
{
    for (size_t i = 0; i < session->snapshots.paths.count; i++)
        free(session->snapshots.paths.items[i]);
    free(session->snapshots.paths.items);
    if (session->sampler)
        sampler_destroy(session->sampler);
    if (session->crashes)
        crash_monitor_destroy(session->crashes);
}
