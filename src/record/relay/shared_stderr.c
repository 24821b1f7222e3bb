#include "record/relay/shared_stderr.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/proc/lists.h"
#include "base/proc/stat.h"
#include "clock/clock.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define CHECK_INTERVAL_NS (50 * NS_PER_MS)
/* Many programs close their streams just before they exit, and may be waiting for a CPU in between. */
#define MISSES_WHILE_ASLEEP 2
#define MISSES_WHILE_RUNNABLE 20
#define MISSES_WHILE_IDLE 40
/* A program is idle if it uses less between two checks. This leaves room for a server's timers. */
#define IDLE_CPU_NS NS_PER_MS

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

void shared_stderr_init(struct shared_stderr *shared)
{
    *shared = (struct shared_stderr){.path_fd = -1};
    struct stat own;
    if (fstat(STDERR_FILENO, &own) < 0 || !(S_ISFIFO(own.st_mode) || S_ISSOCK(own.st_mode)))
        return;
    struct stat other;
    for (int fd = 0; fd < STDERR_FILENO; fd++)
        shared->is_held |= fstat(fd, &other) == 0 && is_same_file(&own, &other);
}

/* Whether the program has this process's standard error open; true if /proc does not tell. Links are
 * compared, since stat() of the program's other files could block. */
static bool shares_our_stderr(pid_t program)
{
    char own[PATH_MAX];
    ssize_t length = readlink("/proc/self/fd/2", own, sizeof own);
    AUTO_PROC_CLOSE struct proc_file descriptors = PROC_OPEN("%d/fd", program);
    if (length <= 0 || descriptors.fd < 0)
        return true;
    for (const char *name; (name = proc_next_name(&descriptors));) {
        char target[PATH_MAX];
        if (readlinkat(descriptors.fd, name, target, sizeof target) == length &&
            memcmp(target, own, (size_t)length) == 0)
            return true;
    }
    return false;
}

static void replace_stderr(const char *path, int flags)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC | flags);
    if (fd >= 0 && fcntl(fd, F_SETFL, 0) == 0)
        dup2(fd, STDERR_FILENO);
}

/* Returns the program's state if a check was due, and it does not have the descriptor. Otherwise 0. */
static char check(struct shared_stderr *shared, pid_t program)
{
    if (!shared->is_held || clock_ns(CLOCK_MONOTONIC) < shared->next_check_ns)
        return 0;
    shared->next_check_ns = clock_ns(CLOCK_MONOTONIC) + CHECK_INTERVAL_NS;
    struct proc_stat status = shares_our_stderr(program) ? (struct proc_stat){0} : proc_stat_of(program);
    shared->misses = status.parent == getpid() && status.has_environment ? shared->misses + 1 : 0;
    if (!shared->misses)
        return 0;
    return status.state;
}

bool shared_stderr_is_unused(struct shared_stderr *shared, pid_t program)
{
    char state = check(shared, program);
    return state && shared->misses >= (state == 'S' ? MISSES_WHILE_ASLEEP : MISSES_WHILE_RUNNABLE);
}

bool shared_stderr_is_in_the_way(struct shared_stderr *shared, pid_t program)
{
    char state = check(shared, program);
    clockid_t cpu_clock;
    if (!state || clock_getcpuclockid(program, &cpu_clock) != 0)
        return false;
    uint64_t before_ns = shared->cpu_ns;
    shared->cpu_ns = clock_ns(cpu_clock);
    if (state != 'S' || shared->cpu_ns - before_ns > IDLE_CPU_NS || proc_has_children(program, program) != 0)
        shared->misses = 0;
    return shared->misses >= MISSES_WHILE_IDLE;
}

void shared_stderr_release(struct shared_stderr *shared)
{
    shared->is_held = false;
    shared->path_fd = open("/proc/self/fd/2", O_PATH | O_CLOEXEC);
    replace_stderr("/dev/null", 0);
}

void shared_stderr_deinit(struct shared_stderr *shared)
{
    if (shared->path_fd < 0)
        return;
    AUTO_FREE char *path = string_format("/proc/self/fd/%d", shared->path_fd);
    replace_stderr(path, O_NONBLOCK);
    close(shared->path_fd);
}
