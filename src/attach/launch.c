#include "attach/launch.h"

#include "base/io.h"
#include "base/memory.h"
#include "trail/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define RUNTIME_FILE "libftrail.so.0"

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

int launch_init(struct launch *launch, char *const *arguments, struct error *error)
{
    *launch = (struct launch){.arguments = arguments};
    sigprocmask(SIG_SETMASK, NULL, &launch->signal_mask);
    sigaction(SIGCHLD, NULL, &launch->child_action);
    int result = launch_find_program(arguments[0], launch->program, error);
    return result < 0 ? result : launch_find_runtime(launch->runtime, error);
}

static void prepend_to_variable(const char *name, const char *value)
{
    const char *old = getenv(name);
    AUTO_FREE char *joined = old && *old ? string_format("%s:%s", value, old) : string_copy(value);
    setenv(name, joined, true);
}

/* Returns the errno of its failure. */
static int execute(const struct launch *launch)
{
    /* Ignoring a signal drops a pending one, which this command's own writes may have raised. */
    signal(SIGXFSZ, signal(SIGXFSZ, SIG_IGN));
    sigaction(SIGCHLD, &launch->child_action, NULL);
    sigprocmask(SIG_SETMASK, &launch->signal_mask, NULL);
    execvp(launch->program, launch->arguments);
    return errno;
}

static int become_program(const struct launch *launch, const struct live_trail *live)
{
    setenv(TRAIL_NAME_VARIABLE, live->name, true);
    setenv(TRAIL_DIRECTORY_VARIABLE, live->directory, true);
    AUTO_FREE char *pid = string_format("%d", getpid());
    setenv(TRAIL_COMMAND_VARIABLE, pid, true);
    prepend_to_variable("LD_PRELOAD", launch->link[0] ? launch->link : launch->runtime);
    /* AddressSanitizer wants to be loaded first so that it gets malloc, which the runtime leaves alone. */
    prepend_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
    feed_introduce(live);
    return execute(launch);
}

static int link_runtime(struct launch *launch, const struct live_trail *live, struct error *error)
{
    if (!strpbrk(launch->runtime, " :"))
        return 0;
    snprintf(launch->link, sizeof launch->link, "%s/.%s.so", live->directory, live->name);
    /* Other programs of the trail may be starting through it. */
    AUTO_FREE char *fresh = string_format("%s.%d", launch->link, getpid());
    if (strpbrk(launch->link, " :") || symlink(launch->runtime, fresh) < 0 || rename(fresh, launch->link) < 0)
        return FAIL(error, EINVAL, "LD_PRELOAD cannot hold %s; move ftrail to a path with no space or colon",
                    launch->runtime);
    return 0;
}

static int cannot_run(const struct launch *launch, int failure, struct error *error)
{
    return FAIL(error, failure, "cannot run %s: %s%s", launch->arguments[0], strerror(failure),
                failure == ENOENT ? "; its interpreter is missing" : "");
}

int launch_become(struct launch *launch, const struct live_trail *live, struct error *error)
{
    int result = link_runtime(launch, live, error);
    return result < 0 ? result : cannot_run(launch, become_program(launch, live), error);
}

int launch_become_untraced(const struct launch *launch, struct error *error)
{
    return cannot_run(launch, execute(launch), error);
}

pid_t launch_start(struct launch *launch, const struct live_trail *live, struct error *error)
{
    if (link_runtime(launch, live, error) < 0)
        return -EINVAL;
    int report[2];
    if (pipe2(report, O_CLOEXEC) < 0)
        return FAIL(error, errno, "cannot make a pipe: %s", strerror(errno));
    AUTO_CLOSE int reading = report[0];
    pid_t pid = fork();
    if (pid == 0 && launch->prepare_child)
        launch->prepare_child();
    int failure = pid == 0 ? become_program(launch, live) : errno;
    if (pid == 0) {
        write_all(report[1], &failure, sizeof failure);
        _exit(127);
    }
    close(report[1]);
    if (pid > 0 && read(reading, &failure, sizeof failure) != sizeof failure)
        return pid;
    if (pid > 0)
        waitpid(pid, NULL, 0);
    return cannot_run(launch, failure, error);
}
