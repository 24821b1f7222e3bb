/* Pairs of events, with more of them in a signal handler that has a small stack. Prints how many. */
#include "program.h"

#include <ftrail.h>

#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#define GUARD_BYTES 65536
#define STACK_BYTES 16384
#define HANDLERS 300

static volatile long handled;

static void pair(long id)
{
    trace_mark(opened, "id %ld text %s", id,
               "a text that is long enough to take a second entry of the table");
    trace_mark(closed, "id %ld", id);
}

static void handler(int number)
{
    (void)number;
    pair(-++handled);
}

int main(void)
{
    char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(memory + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) == 0);
    SKIP_UNLESS(sigaltstack(&(stack_t){.ss_sp = memory + GUARD_BYTES, .ss_size = STACK_BYTES}, NULL) == 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    long count = 0;
    while (handled < HANDLERS)
        pair(count++);
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", count + handled);
    return 0;
}
