/* poll_pipe FILE COMMAND...: opens a pipe, and after each command prints whether poll() finds it readable. */
#include "program.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct pollfd pipe = {.fd = open(argv[1], O_RDONLY | O_CLOEXEC), .events = POLLIN};
    CHECK(pipe.fd >= 0);
    for (int i = 2; i < argc; i++) {
        pid_t child;
        int status;
        CHECK(posix_spawnp(&child, "bash", NULL, NULL, (char *[]){"bash", "-c", argv[i], NULL}, environ) ==
              0);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        printf("%d", poll(&pipe, 1, 0));
    }
    return 0;
}
