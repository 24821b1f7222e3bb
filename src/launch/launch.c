#include "launch/launch.h"

#include "base/io.h"
#include "base/memory.h"
#include "elf/cache/folder.h"
#include "elf/elf_file.h"
#include "launch/preload.h"
#include "launch/runtime_link.h"
#include "shm/collector.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define RUNTIME_FILE "libftrail.so.0"
/*
 * This is small enough that malloc neither maps it separately, nor returns it to the kernel when it is freed.
 */
#define ENVIRONMENT_ROOM_BYTES (64 * KB)

static int check_executable(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return -errno;
    if (S_ISDIR(status.st_mode))
        return -EISDIR;
    return eaccess(path, X_OK) == 0 ? 0 : -EACCES;
}

static int search_path(const char *name, char found[PATH_MAX])
{
    const char *path = getenv("PATH");
    AUTO_FREE char *copy = string_copy(path ? path : "/bin:/usr/bin");
    char *rest = copy;
    int result = -ENOENT;
    for (const char *directory; (directory = strsep(&rest, ":"));) {
        snprintf(found, PATH_MAX, "%s/%s", *directory ? directory : ".", name);
        int status = check_executable(found);
        if (status == 0)
            return 0;
        if (status == -EACCES && access(found, F_OK) == 0)
            result = status;
    }
    return result;
}

int launch_find_program(const char *name, char found[PATH_MAX], struct error *error)
{
    bool is_path = strchr(name, '/');
    snprintf(found, PATH_MAX, "%s", name);
    int result = is_path ? check_executable(name) : search_path(name, found);
    if (result == 0)
        return 0;
    if (result == -EACCES || result == -EISDIR)
        return FAIL(error, EACCES, "cannot run %s: %s; name a program that you may execute", name,
                    strerror(-result));
    if (!is_path && check_executable(name) == 0)
        return FAIL(error, ENOENT, "no such program in PATH: %s; did you mean ./%s?", name, name);
    return FAIL(error, ENOENT, "no such program: %s; check its %s", name, is_path ? "path" : "name and PATH");
}

int launch_find_runtime(char found[PATH_MAX], struct error *error)
{
    static const char *const places[] = {".", RUNTIME_FROM_BINDIR};
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return FAIL(error, EINVAL, "cannot find " RUNTIME_FILE " without /proc; mount it");
    *strrchr(self, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        AUTO_FREE char *path = string_format("%s/%s/" RUNTIME_FILE, self, places[i]);
        if (realpath(path, found))
            return 0;
    }
    return FAIL(error, EINVAL, RUNTIME_FILE " is not in %s/" RUNTIME_FROM_BINDIR "; install ftrail again",
                self);
}

/*
 * Chooses the path for LD_PRELOAD: the copy of the runtime that any loader accepts, or if the tree lacks
 * that, the runtime itself, which will do for ordinary programs.
 */
static int choose_preload(struct launch *launch, struct error *error)
{
    char directory[PATH_MAX];
    const char *name = strrchr(launch->runtime, '/');
    snprintf(directory, sizeof directory, "%.*s", (int)(name - launch->runtime), launch->runtime);
    int result = runtime_link_directory(directory, error);
    snprintf(launch->preload, sizeof launch->preload, "%s/" PRELOAD_DIRECTORY "/" RUNTIME_FILE, directory);
    if (access(launch->preload, R_OK) < 0)
        snprintf(launch->preload, sizeof launch->preload, "%s%s", directory, name);
    return result;
}

static uint64_t mapped_size(const char *path)
{
    struct elf_file file;
    uint64_t size = 0;
    if (elf_open(&file, path) < 0)
        return 0;
    for (const Elf64_Phdr *segment = file.segments; segment < file.segments + file.segment_count; segment++)
        size = max_u64(size, segment->p_vaddr + segment->p_memsz);
    elf_close(&file);
    return size;
}

static void lift_limit(int resource, struct rlimit *inherited)
{
    getrlimit(resource, inherited);
    setrlimit(resource, &(struct rlimit){inherited->rlim_max, inherited->rlim_max});
}

/*
 * This process may already be over the program's limits, and could then not grow its heap. So the heap is
 * first given room for building the new environment.
 */
static void restore_limits(const struct launch *launch)
{
    void *volatile room = malloc(ENVIRONMENT_ROOM_BYTES);
    free(room);
    setrlimit(RLIMIT_AS, &launch->address_space);
    setrlimit(RLIMIT_DATA, &launch->data);
}

int launch_init(struct launch *launch, char *const *arguments, struct error *error)
{
    *launch = (struct launch){.arguments = arguments, .signals = signal_state_save()};
    bool is_limited = limits_are_set();
    lift_limit(RLIMIT_AS, &launch->address_space);
    lift_limit(RLIMIT_DATA, &launch->data);
    cache_folder_make();
    int result = launch_find_program(arguments[0], launch->program, error);
    if (result == 0)
        result = launch_find_runtime(launch->runtime, error);
    if (result == 0 && is_limited)
        launch->runtime_bytes = mapped_size(launch->runtime);
    return result < 0 ? result : choose_preload(launch, error);
}

/* The least memory that the runtime will map. It accounts for the rest itself, once it is loaded. */
static struct footprint least_footprint(const struct launch *launch, const struct live_trail *live)
{
    uint64_t size = launch->runtime_bytes;
    return (struct footprint){{size + TRAIL_CATALOG_OFFSET + limits_ring_bytes(&live->trail), size}};
}

static struct limit_padding padding_for(const struct live_trail *live)
{
    return (struct limit_padding){.shared = &live->trail.header->paddings};
}

static struct preload_plan plan_for(const struct launch *launch, const struct live_trail *live,
                                    struct program program)
{
    return preload_plan(
        &(struct preload_request){.entry = span_of(launch->preload),
                                  .program = program,
                                  .padding = padding_for(live),
                                  .footprint = least_footprint(launch, live),
                                  .may_pad = program_can_hide_padding(program),
                                  .is_forced = preload_is_forced(getenv(PRELOAD_KEEP_VARIABLE))});
}

enum untraced_reason launch_find_refusal(const struct launch *launch, const struct live_trail *live)
{
    char loader[PROGRAM_LOADER_BYTES] = "";
    struct preload_plan plan = plan_for(launch, live, program_at(AT_FDCWD, launch->program, loader));
    enum untraced_reason reason = plan.loses_children ? UNTRACED_CHILDREN : plan.reason;
    struct elf_file file;
    if (reason || elf_open(&file, loader) < 0)
        return reason;
    /* glibc's loader has always defined _rtld_global, and has defined __rseq_size since 2.35. */
    if (!elf_find_symbol(&file, "_rtld_global"))
        reason = UNTRACED_OTHER_LIBC;
    else if (!elf_find_symbol(&file, "__rseq_size"))
        reason = UNTRACED_OLD_GLIBC;
    elf_close(&file);
    return reason;
}

static void prepend_to_variable(const char *name, const char *value)
{
    const char *old = getenv(name);
    AUTO_FREE char *joined = old && *old ? string_format("%s:%s", value, old) : string_copy(value);
    setenv(name, joined, true);
}

/* Returns only if the exec fails, with a negative errno. */
static int execute(const struct launch *launch)
{
    /*
     * This command's own writes may have left a SIGXFSZ pending. Ignoring the signal for a moment drops it.
     */
    signal(SIGXFSZ, signal(SIGXFSZ, SIG_IGN));
    signal_state_restore(launch->signals);
    execvp(launch->program, launch->arguments);
    return -errno;
}

static void preload_runtime(const struct launch *launch, const struct live_trail *live)
{
    struct program program = program_at(AT_FDCWD, launch->program, NULL);
    struct preload_plan plan = plan_for(launch, live, program);
    if (plan.reason)
        untraced_add(&live->trail.header->untraced, launch->program, plan.reason);
    if (plan.loses_children)
        untraced_add(&live->trail.header->untraced, launch->program, UNTRACED_CHILDREN);
    /*
     * This command may itself be traced. Its own entry is removed, because the exec wrappers expect only one.
     */
    char *old = getenv(PRELOAD_VARIABLE);
    for (struct span entry; old && (entry = preload_find(old)).length;)
        preload_remove(old, entry);
    if (!plan.keeps_entry)
        return;
    prepend_to_variable(PRELOAD_VARIABLE, launch->preload);
    /* AddressSanitizer wants to be loaded first so that it gets malloc, which the runtime leaves alone. */
    prepend_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
    if (program_can_hide_padding(program))
        limits_pad(padding_for(live), least_footprint(launch, live));
}

static int become_program(const struct launch *launch, const struct live_trail *live)
{
    setenv(TRAIL_NAME_VARIABLE, live->name, true);
    setenv(TRAIL_DIRECTORY_VARIABLE, live->directory, true);
    AUTO_FREE char *pid = string_format("%d", getpid());
    setenv(TRAIL_COMMAND_VARIABLE, pid, true);
    collector_introduce(live);
    restore_limits(launch);
    preload_runtime(launch, live);
    return execute(launch);
}

static int cannot_run(const struct launch *launch, int failure, struct error *error)
{
    return FAIL(error, -failure, "cannot run %s: %s%s", launch->arguments[0], strerror(-failure),
                failure == -ENOENT ? "; its interpreter is missing" : "");
}

int launch_become(struct launch *launch, const struct live_trail *live, struct error *error)
{
    return cannot_run(launch, become_program(launch, live), error);
}

int launch_become_untraced(const struct launch *launch, struct error *error)
{
    restore_limits(launch);
    return cannot_run(launch, execute(launch), error);
}

pid_t launch_start(struct launch *launch, const struct live_trail *live, struct error *error)
{
    /* The child waits until `gate` is closed. If its exec fails, it writes the error to `report`. */
    int report[2];
    int gate[2];
    if (pipe2(report, O_CLOEXEC) < 0)
        return FAIL(error, errno, "cannot make a pipe: %s", strerror(errno));
    AUTO_CLOSE int reading = report[0];
    if (pipe2(gate, O_CLOEXEC) < 0) {
        int result = FAIL(error, errno, "cannot make a pipe: %s", strerror(errno));
        close(report[1]);
        return result;
    }
    pid_t pid = fork();
    int failure = -errno;
    if (pid == 0) {
        close(gate[1]);
        poll(&(struct pollfd){gate[0], POLLIN, 0}, 1, -1);
        close(gate[0]);
        if (launch->prepare_child)
            launch->prepare_child();
        failure = become_program(launch, live);
        write_all(report[1], &failure, sizeof failure);
        _exit(127);
    }
    close(report[1]);
    close(gate[0]);
    if (pid > 0 && launch->on_child_forked)
        launch->on_child_forked(launch->context, pid);
    close(gate[1]);
    if (pid > 0 && read(reading, &failure, sizeof failure) != sizeof failure)
        return pid;
    if (pid > 0)
        waitpid(pid, NULL, 0);
    return cannot_run(launch, failure, error);
}
