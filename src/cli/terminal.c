#include "cli/terminal.h"

#include "base/io.h"
#include "cli/cli.h"
#include "cli/interruption.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

bool is_capable_terminal(int fd)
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
    /*
     * The shell must outlive Ctrl-C if the pager does, since it is the one that is waited for. 127 is its
     * "not found": the text must still be shown.
     */
    static const char script[] =
        "trap : INT; { command -v less || [ -n \"$PAGER\" ]; } >/dev/null || exec cat; "
        "export LESS=\"${LESS-FRX}\"; eval \"${PAGER-less -R}\"; [ $? != 127 ] || exec cat";
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    sigset_t only_sigpipe;
    sigemptyset(&only_sigpipe);
    sigaddset(&only_sigpipe, SIGPIPE);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &only_sigpipe);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    char *const arguments[] = {"sh", "-c", (char *)script, NULL};
    int failure = posix_spawn(pid, "/bin/sh", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    if (!failure)
        return ends[1];
    close(ends[1]);
    return -failure;
}

static void hand_over_to_pager(struct screen *screen)
{
    screen->wants_pager = false;
    interruption_prepare();
    int fd = start_pager(&screen->pager);
    if (fd < 0) {
        screen->pager = 0;
        return;
    }
    screen->output->fd = fd;
    interruption_share_with_pager(screen->pager, fd);
    progress_watch_pipe(fd, interruption_by_closed_pipe);
}

static int write_to_screen(void *context, const char *bytes, size_t size)
{
    struct screen *screen = context;
    progress_suspend();
    if (screen->wants_pager)
        hand_over_to_pager(screen);
    int result = write_all(screen->output->fd, bytes, size);
    if (!screen->pager)
        progress_resume();
    return result;
}

void screen_open(struct screen *screen, bool may_page)
{
    bool on_terminal = is_capable_terminal(STDOUT_FILENO);
    const char *no_colour = getenv("NO_COLOR");
    *screen = (struct screen){output_create(STDOUT_FILENO, on_terminal && !(no_colour && *no_colour)),
                              .wants_pager = on_terminal && may_page && is_pager_wanted()};
    signal(SIGPIPE, SIG_IGN);
    struct stat status;
    bool is_pipe = fstat(STDOUT_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
    if (is_pipe)
        progress_watch_pipe(STDOUT_FILENO, interruption_by_closed_pipe);
    if (is_pipe || on_terminal) {
        screen->output->write = write_to_screen;
        screen->output->context = screen;
    }
}

int screen_finish(struct screen *screen)
{
    progress_end_reading();
    output_flush(screen->output);
    int fd = screen->output->fd;
    int failure = output_destroy(screen->output);
    progress_watch_pipe(-1, NULL);
    if (screen->pager) {
        interruption_share_with_pager(screen->pager, -1);
        close(fd);
        waitpid(screen->pager, NULL, 0);
        interruption_share_with_pager(0, -1);
    }
    return failure;
}

int screen_close(struct screen *screen)
{
    return status_of_output(screen_finish(screen));
}
