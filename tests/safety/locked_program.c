/* Holds a POSIX lock on its own executable, which it spawns and then becomes. */
#include "program.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOCKED_FD 100

TRACED bool is_locked(void)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(LOCKED_FD, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_RDLCK;
}

int main(int count, char **arguments)
{
    if (count > 1)
        return !is_locked() || dup(0) > 4;
    EXPECT_CALLS(is_locked, 21);
    CHECK(dup2(open(*arguments, O_RDONLY), LOCKED_FD) == LOCKED_FD);
    closefrom(LOCKED_FD + 1);
    for (int fd = 3; fd < LOCKED_FD; fd++)
        close(fd);
    CHECK(fcntl(LOCKED_FD, F_SETLK, &(struct flock){.l_type = F_RDLCK}) == 0);
    char *again[] = {*arguments, "again", NULL};
    for (int i = 0; i < 20; i++) {
        int status = -1;
        CHECK(posix_spawn(NULL, *again, NULL, NULL, again, environ) == 0 && wait(&status) > 0 && status == 0);
    }
    return execv(*again, again);
}
