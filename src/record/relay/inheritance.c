#include "record/relay/inheritance.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/proc/lists.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>

static const int timer_kinds[] = {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF};

/* What inheritance_take() has taken. It is written once, by the main thread, before the fork. */
static struct {
    pid_t pid;
    struct itimerval timers[COUNT_OF(timer_kinds)];
    int parent_death_signal;
    int is_subreaper;
} taken;

void inheritance_take(void)
{
    taken.pid = getpid();
    for (size_t i = 0; i < COUNT_OF(timer_kinds); i++)
        setitimer(timer_kinds[i], &(struct itimerval){0}, &taken.timers[i]);
    prctl(PR_GET_PDEATHSIG, &taken.parent_death_signal);
    prctl(PR_GET_CHILD_SUBREAPER, &taken.is_subreaper);
}

/* A service manager names the process for which its sockets and its watchdog are meant. */
static void readdress_variables(void)
{
    static const char *const names[] = {"LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"};
    AUTO_FREE char *before = string_format("%d", taken.pid);
    AUTO_FREE char *now = string_format("%d", getpid());
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value && strcmp(value, before) == 0)
            setenv(names[i], now, true);
    }
}

void inheritance_give(void)
{
    readdress_variables();
    /* Any other such signal reaches this process, and the relay passes it on. */
    if (taken.parent_death_signal == SIGKILL)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (taken.is_subreaper)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (size_t i = 0; i < COUNT_OF(timer_kinds); i++)
        setitimer(timer_kinds[i], &taken.timers[i], NULL);
}

/* A fork does not copy a POSIX lock, and closing any descriptor of its file would release it. */
static bool holds_record_lock(int fd)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_pid == getpid();
}

void inheritance_close_descriptors(void)
{
    AUTO_PROC_CLOSE struct proc_file descriptors = PROC_OPEN("self/fd");
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd; proc_next_id(&descriptors, &fd);) {
        /* What this process opened itself is close-on-exec, and nothing that it inherited can be. */
        if (fd == STDERR_FILENO || fcntl(fd, F_GETFD) != 0 || holds_record_lock(fd))
            continue;
        if (fd > STDERR_FILENO)
            close(fd);
        else
            dup3(null, fd, O_CLOEXEC);
    }
}
