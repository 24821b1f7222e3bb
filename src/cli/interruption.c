#include "cli/interruption.h"

#include "base/io.h"
#include "base/signal_action.h"
#include "cli/progress.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

static const int signals[] = {SIGINT, SIGTERM, SIGHUP};

/* The main thread stores these, and the handler, which interrupts that thread, reads them. The thread that
 * shows progress reads `pager`, after progress_watch_pipe() has released its lock. */
static volatile struct {
    const struct output_file *file;
    pid_t pager;
    int pipe;
} unfinished;

static void withdraw_file(void)
{
    const struct output_file *file = unfinished.file;
    unfinished.file = NULL;
    if (file)
        output_file_withdraw(file);
}

/* A full pipe means that the pager has not asked for more, so Ctrl-C is meant for it, as to end a search. */
static bool is_pager_waiting(void)
{
    struct pollfd end = {.fd = unfinished.pipe, .events = POLLOUT};
    return poll(&end, 1, 0) > 0;
}

/* It may still have to restore the terminal. */
static void wait_for_pager(void)
{
    if (unfinished.pager)
        waitpid(unfinished.pager, NULL, 0);
}

static void leave_pager(void)
{
    static const char notice[] = "\n# interrupted: the rest of the trace was not read\n";
    write_all(unfinished.pipe, notice, sizeof notice - 1);
    close(unfinished.pipe);
    wait_for_pager();
}

static void take_signal(int number)
{
    int saved_errno = errno;
    if (number == SIGINT && unfinished.pager && !is_pager_waiting()) {
        errno = saved_errno;
        return;
    }
    withdraw_file();
    progress_clear_at_death();
    if (number == SIGINT && unfinished.pager)
        leave_pager();
    signal(number, SIG_DFL);
    raise(number);
}

void interruption_prepare(void)
{
    struct sigaction action = {.sa_handler = take_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (!signal_is_ignored(signals[i]))
            sigaction(signals[i], &action, NULL);
}

void interruption_guard_file(const struct output_file *file)
{
    unfinished.file = file;
    /* A reader also exits when it runs out of memory, or meets its limit. */
    if (file)
        atexit(withdraw_file);
}

void interruption_share_with_pager(pid_t pager, int fd)
{
    unfinished.pipe = fd;
    unfinished.pager = pager;
}

void interruption_by_closed_pipe(void)
{
    wait_for_pager();
    _exit(0);
}
