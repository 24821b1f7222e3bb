/* The program that 'ftrail doctor --selftest' traces. Its argument is once, long, real-time or endless. */
#include <ftrail.h>

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Weak, so that the compiler assumes nothing of them. */
#define STEP __attribute__((noinline, weak))

static volatile int answer = 42;

STEP __attribute__((patchable_function_entry(0, 0))) int unprepared(void)
{
    return answer;
}

STEP int inner(int number)
{
    trace_mark(turn, "number %d", number);
    return unprepared() - number;
}

STEP int outer(int number)
{
    return inner(number) + number;
}

STEP int hold(useconds_t duration)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    usleep(duration);
    return pthread_mutex_unlock(&lock) != 0;
}

int main(int argc, char **argv)
{
    const char *mode = argv[argc - 1];
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(STDOUT_FILENO);
    if (strcmp(mode, "real-time") == 0)
        sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
    int faults = 0;
    do {
        for (int number = 0; number < 3; number++)
            faults += outer(number) != answer;
        faults += hold(strcmp(mode, "long") == 0 ? 400000 : 10000);
    } while (!faults && strcmp(mode, "endless") == 0);
    return faults;
}
