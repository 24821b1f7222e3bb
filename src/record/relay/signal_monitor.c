#include "record/relay/signal_monitor.h"

#include "base/io.h"
#include "base/memory.h"
#include "clock/clock.h"
#include "record/relay/process_state.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define MONITOR_NAME "signal-monitor"
#define STOPPED_POLL_MS 20
#define CONTINUE_INTERVAL_NS (250 * NS_PER_MS)
#define EXECUTABLE_FD 3
#define EXECUTABLE_PATH "/proc/self/fd/3"

struct monitor_request {
    uint32_t question;
    pid_t program;
    bool is_stopping; /* the parent is about to stop itself */
};

struct monitor_message {
    struct signal_report report; /* its number is 0 in an answer */
    uint32_t answer;
};

/*
 * A signal that reaches the monitor is taken to have reached the program. So `pkill ftrail` and `pidof
 * ftrail` must not find it, by name or by executable, which is why the dynamic loader is run in its place.
 * And `pkill -f PROGRAM`, which finds both the program and its recorder, must find it too.
 */
static int spawn(pid_t *pid, int socket, char *const *command, bool own_session)
{
    Dl_info loader;
    if (!dladdr((void *)getauxval(AT_BASE), &loader))
        return -ENOEXEC;
    size_t words = 0;
    while (command[words])
        words++;
    char *const first[] = {MONITOR_NAME, EXECUTABLE_PATH, SIGNAL_MONITOR_FLAG};
    AUTO_FREE char **arguments = allocate_zeroed(COUNT_OF(first) + words + 1, sizeof *arguments);
    memcpy(mempcpy(arguments, first, sizeof first), command, words * sizeof *command);
    const char *libraries = getenv("LD_LIBRARY_PATH");
    AUTO_FREE char *variable = libraries ? string_format("LD_LIBRARY_PATH=%s", libraries) : NULL;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, EXECUTABLE_FD, "/proc/self/exe", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, own_session ? POSIX_SPAWN_SETSID : 0);
    int failure =
        posix_spawn(pid, loader.dli_fname, &actions, &attributes, arguments, (char *[]){variable, NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -failure;
}

int signal_monitor_start(struct signal_monitor *monitor, char *const *command, bool own_session,
                         struct error *error)
{
    *monitor = (struct signal_monitor){0};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return FAIL(error, EMFILE, "cannot make a socket: %s; check the limit on open files (ulimit -n)",
                    strerror(errno));
    pid_t pid;
    int result = spawn(&pid, ends[1], command, own_session);
    close(ends[1]);
    if (result < 0) {
        int failure = -result;
        close(ends[0]);
        return FAIL(error, failure == EAGAIN ? EAGAIN : ECHILD, "cannot start " MONITOR_NAME ": %s%s",
                    strerror(failure), failure == EAGAIN ? "; check the limit on processes (ulimit -u)" : "");
    }
    *monitor = (struct signal_monitor){.pid = pid, .socket = ends[0]};
    return 0;
}

void signal_monitor_stop(struct signal_monitor *monitor)
{
    if (!monitor->pid)
        return;
    /* The pid is still the monitor's, unless the monitor has been reaped. */
    if (waitpid(monitor->pid, NULL, WNOHANG) == 0 && kill(monitor->pid, SIGKILL) == 0)
        waitpid(monitor->pid, NULL, 0);
    close(monitor->socket);
    *monitor = (struct signal_monitor){0};
}

void signal_monitor_keep_running(const struct signal_monitor *monitor)
{
    siginfo_t info = {0};
    if (monitor->pid && waitid(P_PID, (id_t)monitor->pid, &info, WSTOPPED | WNOHANG) == 0 && info.si_pid)
        kill(monitor->pid, SIGCONT);
}

bool signal_monitor_read(struct signal_monitor *monitor, struct signal_report *report)
{
    while (monitor->pid) {
        struct monitor_message message;
        ssize_t got = recv(monitor->socket, &message, sizeof message, MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN)
            break;
        if (got != sizeof message) {
            signal_monitor_stop(monitor);
        } else if (message.report.number) {
            *report = message.report;
            return true;
        } else {
            monitor->answered = message.answer;
        }
    }
    return false;
}

void signal_monitor_follow(struct signal_monitor *monitor, pid_t program, bool is_stopping)
{
    struct monitor_request request = {monitor->asked + 1, program, is_stopping};
    monitor->program = program;
    if (monitor->pid && send(monitor->socket, &request, sizeof request, MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
        monitor->asked++;
}

void signal_monitor_ask(struct signal_monitor *monitor)
{
    signal_monitor_follow(monitor, monitor->program, false);
}

static void send_to_parent(struct monitor_message message)
{
    send(STDIN_FILENO, &message, sizeof message, MSG_NOSIGNAL);
}

/* A SIGSTOP to the group stops this process and its parent alike. Neither can then continue the other, so a
 * timer sends this one SIGCONT. */
static void continue_regularly(void)
{
    timer_t timer;
    struct timespec interval = timespec_of(CONTINUE_INTERVAL_NS);
    if (timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT}, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){interval, interval}, NULL);
}

void signal_monitor_serve(void)
{
    prctl(PR_SET_NAME, MONITOR_NAME);
    pid_t parent = getppid();
    sigset_t all;
    sigfillset(&all);
    AUTO_CLOSE int signals = signalfd(-1, &all, SFD_NONBLOCK);
    AUTO_CLOSE int inputs = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll_ctl(inputs, EPOLL_CTL_ADD, STDIN_FILENO, &event) < 0 ||
        epoll_ctl(inputs, EPOLL_CTL_ADD, signals, &event) < 0)
        return;
    continue_regularly();
    for (struct monitor_request request = {0};;) {
        /* Unlike poll(), epoll_wait() fails after this process has been stopped. The parent may have been
         * stopped too. */
        if (epoll_wait(inputs, &event, 1, request.is_stopping ? STOPPED_POLL_MS : -1) < 0)
            request.is_stopping |= request.program && process_is_stopped(parent);
        ssize_t got = recv(STDIN_FILENO, &request, sizeof request, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return;
        for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;)
            if (info.ssi_code != SI_TIMER && (pid_t)info.ssi_pid != parent)
                send_to_parent((struct monitor_message){
                    .report = {(int)info.ssi_signo, info.ssi_code, (pid_t)info.ssi_pid}});
        if (got > 0)
            send_to_parent((struct monitor_message){.answer = request.question});
        else if (request.is_stopping && !process_is_stopped(request.program) && getppid() == parent)
            kill(parent, SIGCONT);
    }
}
