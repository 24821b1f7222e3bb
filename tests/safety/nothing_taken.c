/* The runtime takes no signal, descriptor, thread, child or heap, and leaves errno and dlerror alone. */
#include "program.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <sys/wait.h>

LEAF(leaf)

int main(void)
{
    int first_errno = errno;
    leaf();
    /* A trail that can change is the exception: it needs a control thread, for which libc allocates. */
    const char *trail = getenv("FTRAIL_NAME");
    CHECK((trail && strcmp(trail, "default") == 0) || (!mallinfo2().uordblks && __libc_single_threaded));
    printf("errno %d, dlerror %s\n", first_errno, dlerror() ? "set" : "clear");
    sigset_t blocked;
    sigprocmask(SIG_SETMASK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        printf("%d %p %d\n", number, (void *)action.sa_handler, sigismember(&blocked, number));
    }
    for (int fd = 0; fd < 256; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            printf("descriptor %d\n", fd);
    CHECK(wait(NULL) < 0 && errno == ECHILD);
    /* This fails in a process that has another thread. */
    printf("unshare %d\n", unshare(CLONE_NEWUSER));
    leaf();
    EXPECT_CALLS(leaf, 2);
    return 0;
}
