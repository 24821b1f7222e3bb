/* Becomes a daemon, which says who has adopted it, hides its environment, and makes its calls when told to.
 */
#include "program.h"

#include <string.h>
#include <unistd.h>

LEAF(in_daemon)

int main(void)
{
    pid_t first = getpid();
    CHECK(daemon(1, 1) == 0);
    /* It must not outlive a test that has failed. */
    alarm(240);
    for (char **variable = environ; *variable; variable++)
        memset(*variable, 0, strlen(*variable));
    in_daemon();
    while (getppid() == first)
        usleep(1000);
    dprintf(1, "adopted by %d\n", getppid());
    while (access("go", F_OK) < 0)
        usleep(1000);
    in_daemon();
    return 0;
}
