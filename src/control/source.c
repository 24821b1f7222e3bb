#include "control/source.h"

#include "base/memory.h"
#include "sources/hwlat.h"
#include "sources/hwlat_source.h"
#include "trail/change.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAP_NS (500 * NS_PER_US)
#define END_PATIENCE_NS (500 * NS_PER_MS)
/* Its parent is init, which may be slow to reap it. */
#define REAPING_PATIENCE_NS (50 * NS_PER_MS)

/* This program, or the one that is installed with this library. The caller frees it. */
static char *find_command(void)
{
    static const char *const places[] = {".", COMMAND_FROM_LIBDIR};
    Dl_info own;
    Dl_info program;
    if (!dladdr((void *)find_command, &own) ||
        (dladdr((void *)getauxval(AT_ENTRY), &program) && program.dli_fbase == own.dli_fbase))
        return string_copy("/proc/self/exe");
    AUTO_FREE char *library = realpath(own.dli_fname, NULL);
    for (size_t i = 0; library && i < COUNT_OF(places); i++) {
        char *path =
            string_format("%.*s/%s/ftrail", (int)(strrchr(library, '/') - library), library, places[i]);
        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

int source_check(const struct settings *settings, struct error *error)
{
    AUTO_FREE char *command = find_command();
    if (!command || access(command, X_OK) < 0)
        return FAIL(error, ENOENT,
                    "hwlat runs in a process of the ftrail command, which cannot be found; install ftrail "
                    "again, or mount /proc");
    return hwlat_check_threads(&settings->hwlat, error);
}

uint32_t source_pid(const struct live_trail *live, unsigned index)
{
    return live_is_claimed(live, index, CLAIM_SOURCE) ? LOAD(live->trail.header->instances[index].source.pid)
                                                      : 0;
}

/* With nothing of the caller's: no descriptor, environment, blocked signal or terminal. */
static int spawn(const char *command, char *const arguments[], char *const environment[])
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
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
    return failure;
}

int source_start(struct live_instance *instance, struct error *error)
{
    struct live_trail *live = instance->live;
    hwlat_source_publish(&live->trail);
    AUTO_FREE char *command = find_command();
    AUTO_FREE char *index = string_format("%u", instance->index);
    AUTO_FREE char *directory = string_format(TRAIL_DIRECTORY_VARIABLE "=%s", live->directory);
    int failure = command
                      ? spawn(command, (char *[]){"ftrail", "hwlat", SOURCE_FLAG, live->name, index, NULL},
                              (char *[]){directory, NULL})
                      : ENOENT;
    if (source_pid(live, instance->index))
        return 0;
    return FAIL(error, failure ? failure : EAGAIN,
                "cannot start the process for hwlat: %s; check the limit on processes (ulimit -u)",
                strerror(failure ? failure : EAGAIN));
}

static bool is_running(const struct live_instance *instance, uint32_t pid)
{
    (void)pid;
    return live_is_claimed(instance->live, instance->index, CLAIM_SOURCE);
}

static bool is_unreaped(const struct live_instance *instance, uint32_t pid)
{
    (void)instance;
    return owner_is_alive(pid);
}

/* False if it still holds after that long. */
static bool wait_while(__typeof__(is_running) *holds, const struct live_instance *instance, uint32_t pid,
                       uint64_t ns)
{
    for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + ns; holds(instance, pid);) {
        if (clock_ns(CLOCK_MONOTONIC) > end)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
    return true;
}

void source_stop(struct live_instance *instance)
{
    struct source_state *state = &instance->head->source;
    uint32_t pid = source_pid(instance->live, instance->index);
    if (!is_running(instance, pid))
        return;
    FETCH_ADD(state->serial, 1);
    futex_wake_all(&state->serial);
    bool is_near = (int32_t)pid > 0 && LOAD(state->pid_namespace) == trail_pid_namespace();
    /* It is stopped, or starved by its own samplers. Its claim shows that the pid is still its own. */
    if (!wait_while(is_running, instance, pid, END_PATIENCE_NS) && is_near && kill((pid_t)pid, SIGKILL) == 0)
        wait_while(is_running, instance, pid, END_PATIENCE_NS);
    if (is_near)
        wait_while(is_unreaped, instance, pid, REAPING_PATIENCE_NS);
}

static int serve(struct live_instance *instance, struct error *error)
{
    struct source_state *state = &instance->head->source;
    if (!tracer_is_hwlat(instance->settings.tracer) ||
        !live_claim(instance->live, instance->index, CLAIM_SOURCE, ALL_CPUS))
        return FAIL(error, EBUSY, "the tracer is not hwlat, or has its process already");
    uint32_t serial = LOAD(state->serial);
    STORE(state->is_blind, !hwlat_has_witness(&instance->settings.hwlat));
    STORE(state->pid_namespace, trail_pid_namespace());
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_NAME, "ftrail");
        return hwlat_source_run(instance, serial, error);
    }
    if (child > 0)
        STORE(state->pid, (uint32_t)child);
    return child < 0 ? FAIL(error, errno, "cannot fork: %s", strerror(errno)) : 0;
}

int source_serve(const char *name, unsigned index, struct error *error)
{
    struct live_trail live;
    struct live_instance *instance = NULL;
    int result = live_open(&live, name, error);
    if (result == 0 && (result = live_instance_open(&live, index % INSTANCE_LIMIT, &instance, error)) == 0)
        result = serve(instance, error);
    live_instance_close(instance);
    live_close(&live);
    return result;
}
