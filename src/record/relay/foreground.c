#include "record/relay/foreground.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

int foreground_move(pid_t from, pid_t to)
{
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    pid_t owner = terminal < 0 ? -1 : tcgetpgrp(terminal);
    if (owner < 0)
        return -errno;
    if (owner != from)
        return -EBUSY;
    return tcsetpgrp(terminal, to) < 0 ? -errno : 0;
}

bool foreground_is_shared(void)
{
    /* ksh makes its pipelines of sockets. */
    struct stat status;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
            return true;
    return false;
}
