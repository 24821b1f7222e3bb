/*
 * After a line on its standard input, starts children in each way, from a thread whose id it has printed.
 * Each child calls a function that is named after that way, and fires an event with that name.
 */
#include "program.h"

#include <ftrail.h>

#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#define WAY(name)                                                                                            \
    TRACED void name(void)                                                                                   \
    {                                                                                                        \
        trace_mark(ran, "%s", #name);                                                                        \
    }

WAY(bystander)
WAY(parent)
WAY(posix_thread)
WAY(iso_thread)
WAY(forked)
WAY(grandchild)
WAY(vforked)
WAY(spawned)
WAY(through_shell)

UNTRACED static void *run_posix_thread(void *result)
{
    posix_thread();
    return result;
}

UNTRACED static int run_iso_thread(void *unused)
{
    (void)unused;
    iso_thread();
    return -7;
}

UNTRACED static void await(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

UNTRACED static void start_threads(void)
{
    pthread_t thread;
    void *result;
    CHECK(!pthread_create(&thread, NULL, run_posix_thread, &result) && !pthread_join(thread, &result));
    thrd_t other;
    int number;
    CHECK(thrd_create(&other, run_iso_thread, NULL) == thrd_success && !thrd_join(other, &number));
    CHECK(result == &result && number == -7);
}

UNTRACED static void start_processes(void)
{
    pid_t child = fork();
    if (!child) {
        forked();
        if ((child = fork()))
            await(child);
        else
            grandchild();
        _exit(0);
    }
    await(child);
    if (!(child = vfork())) { // NOLINT
        vforked();            // NOLINT
        _exit(0);
    }
    await(child);
    CHECK(!posix_spawn(&child, "./family", NULL, NULL, (char *[]){"family", "spawned", NULL}, environ));
    await(child);
    /* This shell joins no trail. */
    CHECK(system("N=$FTRAIL_NAME; FTRAIL_NAME= sh -c \"FTRAIL_NAME=$N ./family shell; :\"; :") ==
          0); // NOLINT
}

UNTRACED static void *run_parent(void *unused)
{
    char line[16];
    CHECK(printf("%d\n", gettid()) > 0 && !fflush(stdout));
    while (fgets(line, sizeof line, stdin) && strcmp(line, "end\n") != 0) {
        parent();
        start_threads();
        start_processes();
        CHECK(puts("done") && !fflush(stdout));
    }
    return unused;
}

UNTRACED int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc == 1)
        CHECK(!pthread_create(&thread, NULL, run_parent, NULL) && !pthread_join(thread, NULL));
    else if (strcmp(argv[1], "spawned") == 0)
        spawned();
    else if (strcmp(argv[1], "shell") == 0)
        through_shell();
    else
        bystander();
    return 0;
}
