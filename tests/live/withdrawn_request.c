/* Preloaded into a mount: each poll() tells of a request, as if its caller had then been killed. */
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    if (syscall(SYS_poll, fds, nfds, timeout) < 0)
        return -1;
    fds[0].revents |= POLLIN;
    return 1;
}
