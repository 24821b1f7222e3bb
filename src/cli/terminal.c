#include "cli/terminal.h"

#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRESS_DELAY_NS (500 * NS_PER_MS)
#define PROGRESS_INTERVAL_NS (100 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

static struct {
    uint64_t next_ns;
    bool shown;
} progress;

static bool is_capable_terminal(int fd)
{
    const char *type = getenv("TERM");
    return isatty(fd) && !(type && strcmp(type, "dumb") == 0);
}

static bool is_pager_wanted(void)
{
    const char *pager = getenv("PAGER");
    return !pager || (*pager && strcmp(pager, "cat") != 0);
}

/* Returns the pipe to the pager, or a negative errno. */
static int start_pager(pid_t *pid)
{
    /* 127 is the shell's "not found": the text must still be shown. */
    static const char script[] =
        "{ command -v less || [ -n \"$PAGER\" ]; } >/dev/null || exec cat; "
        "export LESS=\"${LESS-FRX}\"; eval \"${PAGER-less -R}\"; [ $? != 127 ] || exec cat";
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    char *const arguments[] = {"sh", "-c", (char *)script, NULL};
    int failure = posix_spawn(pid, "/bin/sh", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    if (!failure)
        return ends[1];
    close(ends[1]);
    return -failure;
}

void screen_open(struct screen *screen, bool may_page)
{
    *screen = (struct screen){0};
    bool on_terminal = is_capable_terminal(STDOUT_FILENO);
    const char *no_colour = getenv("NO_COLOR");
    int fd = on_terminal && may_page && is_pager_wanted() ? start_pager(&screen->pager) : -1;
    /* Ctrl-C belongs to the pager now. */
    if (fd >= 0)
        signal(SIGINT, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    screen->output = output_create(fd >= 0 ? fd : STDOUT_FILENO, on_terminal && !(no_colour && *no_colour));
}

int screen_close(struct screen *screen)
{
    progress_clear();
    int fd = screen->output->fd;
    int failure = output_destroy(screen->output);
    if (fd != STDOUT_FILENO) {
        close(fd);
        waitpid(screen->pager, NULL, 0);
    }
    return status_of_output(failure);
}

void progress_show(const char *format, ...)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!progress.next_ns)
        progress.next_ns = is_capable_terminal(STDERR_FILENO) ? now + PROGRESS_DELAY_NS : UINT64_MAX;
    if (now < progress.next_ns)
        return;
    progress.next_ns = now + PROGRESS_INTERVAL_NS;
    /* A job in the background leaves the screen to the shell. */
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (foreground > 0 && foreground != getpgrp())
        return;
    char text[72];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, ERASE_LINE "ftrail: %s\r", text);
    progress.shown = true;
}

void progress_clear(void)
{
    if (progress.shown)
        fputs(ERASE_LINE, stderr);
    progress.shown = false;
}

void progress_of_reading(uint64_t done, uint64_t total)
{
    progress_show("reading, %u%%", (unsigned)(done * 100 / max_u64(total, 1)));
}
