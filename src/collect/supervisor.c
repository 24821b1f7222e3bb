#include "collect/supervisor.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "collect/command_path.h"
#include "collect/event_collector.h"
#include "collect/tracefs/instance.h"
#include "collect/tracefs/tracefs.h"
#include "shm/change.h"
#include "shm/collector.h"
#include "shm/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define EVENT_COLLECTOR_NAME "collector"
#define SIGNATURE_COLLECTOR_NAME "signatures"
#define POLL_NS (500 * NS_PER_US)
#define START_TIMEOUT_NS (2 * NS_PER_S)
#define END_TIMEOUT_NS (500 * NS_PER_MS)
/* A collector's parent is init, which may be slow to reap it. */
#define REAPING_TIMEOUT_NS (50 * NS_PER_MS)

char *collector_name(const struct live_trail *live, unsigned index, enum collector_kind kind)
{
    const struct collector_process *state = &live->trail.header->instances[index].collectors[kind];
    AUTO_FREE char *name = string_format("%.*s", (int)sizeof state->name, state->name);
    return text_escape(name);
}

static bool is_needed(const struct settings *settings, const struct tracer_collector *own,
                      enum collector_kind kind)
{
    if (kind == COLLECTOR_OF_SIGNATURES)
        return settings_record_arguments(settings);
    return kind == COLLECTOR_OF_TRACER ? own != NULL : settings_need_event_collector(settings);
}

static const char *name_for(const struct tracer_collector *own, enum collector_kind kind)
{
    if (kind == COLLECTOR_OF_SIGNATURES)
        return SIGNATURE_COLLECTOR_NAME;
    return kind == COLLECTOR_OF_TRACER ? own->name : EVENT_COLLECTOR_NAME;
}

int collectors_check(const struct settings *settings, const struct tracer_collector *own, struct error *error)
{
    if (!own && !settings_need_event_collector(settings) && !settings_record_arguments(settings))
        return 0;
    AUTO_FREE char *command = command_path();
    if (!command || access(command, X_OK) < 0)
        return FAIL(error, ENOENT,
                    "%s%sarguments, sched events and the kernel's need a process of the ftrail command, "
                    "which cannot be "
                    "found; install ftrail again, or mount /proc",
                    own ? own->name : "", own ? ", " : "");
    if (settings_need_event_collector(settings) && settings->clock == TRACE_CLOCK_COUNTER)
        return FAIL(error, EINVAL,
                    "the clock 'counter' cannot place sched events or the kernel's; choose another clock");
    int result = settings_need_kernel(settings) ? kernel_check(settings, error) : 0;
    return result == 0 && own && own->check ? own->check(settings, error) : result;
}

static enum claim claim_of(enum collector_kind kind)
{
    static const enum claim claims[COLLECTOR_KINDS] = {CLAIM_TRACER, CLAIM_EVENT_COLLECTOR,
                                                       CLAIM_SIGNATURE_COLLECTOR};
    return claims[kind];
}

uint32_t collector_pid(const struct live_trail *live, unsigned index, enum collector_kind kind)
{
    uint32_t pid = LOAD(live->trail.header->instances[index].collectors[kind].pid);
    return pid && live_is_claimed(live, index, claim_of(kind)) ? pid : 0;
}

/*
 * Runs the command, and waits until it has forked the collector and ended. It inherits no descriptor,
 * environment, blocked signal or terminal from the caller.
 */
static int spawn(const char *command, char *const arguments[], char *const environment[])
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    bool lacks_memory = false;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        lacks_memory |= posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0) == ENOMEM;
    lacks_memory |= posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1) == ENOMEM;
    lacks_memory |= posix_spawn_file_actions_addchdir_np(&actions, "/") == ENOMEM;
    if (lacks_memory) {
        posix_spawn_file_actions_destroy(&actions);
        memory_exhausted();
    }
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    pid_t child;
    int failure = posix_spawn(&child, command, &actions, &attributes, arguments, environment);
    while (!failure && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -failure;
}

/*
 * Waits until the tracer's collector is recording, and fails if it ends first. One that is merely slow is
 * assumed to start. The load of `has_started` pairs with that collector's store.
 */
static int await_start(const struct live_instance *instance, const char *name, struct error *error)
{
    const struct collector_process *state = &instance->head->collectors[COLLECTOR_OF_TRACER];
    for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + START_TIMEOUT_NS;
         !LOAD_ACQUIRE(state->has_started) && clock_ns(CLOCK_MONOTONIC) < end;
         nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL))
        if (!collector_pid(instance->live, instance->index, COLLECTOR_OF_TRACER))
            return FAIL(error, EAGAIN, "the process of %s has ended at its start: %.*s", name,
                        (int)sizeof state->problem, *state->problem ? state->problem : "it was killed");
    return 0;
}

static int start(struct live_instance *instance, const struct tracer_collector *own, enum collector_kind kind,
                 struct error *error)
{
    struct live_trail *live = instance->live;
    if (kind == COLLECTOR_OF_EVENTS && live->trail.header->pid_namespace != trail_pid_namespace())
        return FAIL(error, EPERM,
                    "sched events and the kernel's must be switched on in the pid namespace that made live "
                    "trail '%s'",
                    live->name);
    AUTO_FREE char *command = command_path();
    AUTO_FREE char *index = string_format("%u", instance->index);
    AUTO_FREE char *directory = string_format(TRAIL_DIRECTORY_VARIABLE "=%s", live->directory);
    struct collector_process *state = &instance->head->collectors[kind];
    const char *name = name_for(own, kind);
    STORE(state->has_started, false);
    state->problem[0] = '\0';
    char *arguments[] = {"ftrail", COLLECTOR_FLAG, (char *)name, live->name, index, NULL};
    int result = command ? spawn(command, arguments, (char *[]){directory, NULL}) : -ENOENT;
    if (collector_pid(live, instance->index, kind) || *state->problem)
        return kind == COLLECTOR_OF_TRACER ? await_start(instance, name, error) : 0;
    int code = result < 0 ? -result : EAGAIN;
    return FAIL(error, code, "cannot start the process for %s: %s; check the limit on processes (ulimit -u)",
                kind == COLLECTOR_OF_EVENTS ? "sched and kernel events" : name, strerror(code));
}

/* collectors_update() tries again if it does not start, and reports why. */
void collectors_prepare_signatures(struct live_instance *instance)
{
    if (settings_record_arguments(&instance->settings) &&
        (collector_pid(instance->live, instance->index, COLLECTOR_OF_SIGNATURES) ||
         start(instance, NULL, COLLECTOR_OF_SIGNATURES, &(struct error){0}) == 0))
        signatures_request(&instance->head->signature_requests);
}

int collectors_update(struct live_instance *instance, const struct tracer_collector *own,
                      struct error *warning, struct error *error)
{
    warning->text[0] = '\0';
    int result = 0;
    for (enum collector_kind kind = 0; kind < COLLECTOR_KINDS; kind++) {
        if (!is_needed(&instance->settings, own, kind))
            collector_stop(instance, kind);
        else if (result == 0 && !collector_pid(instance->live, instance->index, kind))
            result = start(instance, own, kind, error);
    }
    if (result < 0 || !settings_need_event_collector(&instance->settings))
        return result;
    struct event_collector_state *collector = &instance->head->collector;
    if (settings_need_kernel(&instance->settings))
        STORE(collector->uses_kernel, true);
    if (collector_await(instance->live, instance->index) < 0)
        return collector_pid(instance->live, instance->index, COLLECTOR_OF_EVENTS)
                   ? FAIL(error, EINPROGRESS,
                          "the collector of sched and kernel events did not answer: it is stopped or hung, "
                          "and will catch up when it runs")
                   : FAIL(error, EIO,
                          "the collector of sched and kernel events has ended; a write to a control file "
                          "starts it again");
    error_format(LOAD(collector->has_failed) ? error : warning, "%.*s", (int)sizeof collector->problem,
                 collector->problem);
    return LOAD(collector->has_failed) ? -EIO : 0;
}

static bool has_collector_arguments(uint32_t pid, const struct live_instance *instance,
                                    enum collector_kind kind)
{
    char found[256] = "";
    AUTO_FREE char *path = string_format("/proc/%u/cmdline", pid);
    AUTO_FREE char *index = string_format("%u", instance->index);
    AUTO_FREE char *name = collector_name(instance->live, instance->index, kind);
    const char *const wanted[] = {"ftrail", COLLECTOR_FLAG, name, instance->live->name, index};
    read_short_file(path, sizeof found, found);
    const char *word = found;
    for (size_t i = 0; i < COUNT_OF(wanted); word += strlen(wanted[i++]) + 1)
        if (strcmp(word, wanted[i]) != 0)
            return false;
    return true;
}

/*
 * Returns a pidfd, or a negative errno unless `pid`, which comes from the trail, really is that collector in
 * this pid namespace.
 */
static int open_collector(uint32_t pid, const struct live_instance *instance, enum collector_kind kind)
{
    int pidfd = process_open(pid);
    if (pidfd < 0 ||
        (has_collector_arguments(pid, instance, kind) && process_maps_trail(pid, instance->live) > 0))
        return pidfd;
    close(pidfd);
    return -ESRCH;
}

/* Returns whether the collector ends within `ns`. If a `pidfd` is given, it must also have been reaped. */
static bool wait_for_end(const struct live_instance *instance, enum collector_kind kind, uint64_t ns,
                         int pidfd)
{
    for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + ns;
         pidfd >= 0 ? process_exists(pidfd) : collector_pid(instance->live, instance->index, kind) != 0;) {
        if (clock_ns(CLOCK_MONOTONIC) > end)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
    }
    return true;
}

void collector_stop(struct live_instance *instance, enum collector_kind kind)
{
    struct collector_process *state = &instance->head->collectors[kind];
    struct event_collector_state *collector = &instance->head->collector;
    bool uses_kernel = kind == COLLECTOR_OF_EVENTS && LOAD(collector->uses_kernel);
    uint32_t pid = collector_pid(instance->live, instance->index, kind);
    if (pid) {
        AUTO_CLOSE int pidfd = open_collector(pid, instance, kind);
        FETCH_ADD(state->serial, 1);
        futex_wake_all(&state->serial);
        uint32_t *asked =
            kind == COLLECTOR_OF_SIGNATURES ? &instance->head->signature_requests.asked : &collector->asked;
        FETCH_ADD(*asked, 1);
        futex_wake_all(asked);
        uint64_t timeout = kind == COLLECTOR_OF_EVENTS ? COLLECTOR_TIMEOUT_NS : END_TIMEOUT_NS;
        if (uses_kernel)
            timeout = COLLECTOR_KERNEL_TIMEOUT_NS;
        /* A collector that does not end in time is stopped, or is starved by its own sampling threads. */
        if (!wait_for_end(instance, kind, timeout, -1) && pidfd >= 0 && process_signal(pidfd, SIGKILL) == 0)
            wait_for_end(instance, kind, END_TIMEOUT_NS, -1);
        if (pidfd >= 0 && kind == COLLECTOR_OF_TRACER)
            wait_for_end(instance, kind, REAPING_TIMEOUT_NS, pidfd);
    }
    if (uses_kernel) {
        kernel_instances_sweep();
        STORE(collector->uses_kernel, false);
    }
    /* A recording keeps the pid of a collector that has died, so that it can report the death. */
    if (pid || live_is_changeable(instance->live))
        STORE(state->pid, 0);
}

void collectors_stop(struct live_instance *instance)
{
    for (enum collector_kind kind = 0; kind < COLLECTOR_KINDS; kind++)
        collector_stop(instance, kind);
}

/* Forks the collector, and closes `instance` in both processes. */
static int serve(struct live_instance *instance, const struct tracer_collector *own, enum collector_kind kind,
                 struct error *error)
{
    struct collector_process *state = &instance->head->collectors[kind];
    if (!is_needed(&instance->settings, own, kind) ||
        live_claim(instance->live, instance->index, claim_of(kind), ALL_CPUS) < 0) {
        live_instance_close(instance);
        return FAIL(error, EBUSY, "that process is not needed, or runs already");
    }
    uint32_t serial = LOAD(state->serial);
    snprintf(state->name, sizeof state->name, "%s", name_for(own, kind));
    if (kind == COLLECTOR_OF_TRACER && own->prepare)
        own->prepare(instance);
    STORE(state->pid_namespace, trail_pid_namespace());
    pid_t child = fork();
    int result = child < 0 ? FAIL(error, errno, "cannot fork: %s", strerror(errno)) : 0;
    if (child > 0)
        STORE(state->pid, (uint32_t)child);
    if (child == 0)
        prctl(PR_SET_NAME, "ftrail");
    if (child == 0 && kind == COLLECTOR_OF_EVENTS) {
        event_collector_run(instance, serial);
        return 0;
    }
    result = child == 0 ? own->run(instance, serial, error) : result;
    if (child == 0 && result < 0)
        snprintf(state->problem, sizeof state->problem, "%.200s", error->text);
    live_instance_close(instance);
    return result;
}

int collector_serve(const char *kind, const char *name, unsigned index, collector_finder *find_own,
                    collector_body *serve_signatures, struct error *error)
{
    struct live_trail live;
    struct live_instance *instance = NULL;
    int result = live_open(&live, name, error);
    if (result == 0)
        result = live_instance_open(&live, index % INSTANCE_LIMIT, &instance, error);
    if (result == 0 && strcmp(kind, SIGNATURE_COLLECTOR_NAME) == 0)
        result = serve(instance, &(struct tracer_collector){.run = serve_signatures}, COLLECTOR_OF_SIGNATURES,
                       error);
    else if (result == 0)
        result =
            serve(instance, find_own(&instance->settings),
                  strcmp(kind, EVENT_COLLECTOR_NAME) == 0 ? COLLECTOR_OF_EVENTS : COLLECTOR_OF_TRACER, error);
    live_close(&live);
    return result;
}
