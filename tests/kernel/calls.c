/* Each function makes its own system calls. With an argument, it goes on making them. */
#include "program.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

TRACED void opens(void)
{
    close(open("/dev/null", O_RDONLY));
    WORK();
}

TRACED void asks(void)
{
    syscall(SYS_getsid, 0);
    WORK();
}

TRACED void seeks(int fd)
{
    lseek(fd, 0, SEEK_SET);
    WORK();
}

TRACED void naps(void)
{
    usleep(20000);
    WORK();
}

UNTRACED int main(int argc, char **argv)
{
    (void)argv;
    if (getenv("PRIORITY"))
        CHECK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){10}) == 0);
    if (getenv("YIELDING"))
        CHECK(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0);
    for (;;) {
        opens();
        asks();
        for (int fd = 100; fd < 105; fd++)
            seeks(fd);
        naps();
        if (argc == 1)
            break;
    }
    if (fork() == 0)
        asks();
    wait(NULL);
    return 0;
}
