/* The argument names the case. */
#include "switcher.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#define STACK_BYTES 65536
#define WORKERS 4

static struct place scheduler;
static struct place workers[WORKERS];
static _Alignas(16) char stacks[WORKERS][STACK_BYTES];
static volatile long signals;

LEAF(job)

TRACED int request(struct place *self, int number)
{
    switch_places(self, &scheduler);
    return number * 10;
}

UNTRACED static void serve(struct place *self)
{
    for (;;)
        request(self, (int)(self - workers));
}

UNTRACED static void run_job(struct place *self)
{
    char buffer[200];
    __asm__ volatile("" : : "r"(buffer) : "memory");
    job();
    switch_places(self, &scheduler);
}

TRACED void resume(int number)
{
    switch_places(&scheduler, &workers[number]);
    WORK();
}

/* A suspended coroutine is forgotten, and another gets its stack. */
UNTRACED static void drop(void)
{
    for (int round = 0; round < 3; round++) {
        prepare(workers, *stacks, STACK_BYTES, serve);
        resume(0);
        usleep(100000);
        prepare(workers, *stacks, STACK_BYTES, run_job);
        resume(0);
    }
    EXPECT_CALLS(job, 3);
    EXPECT_DEPTH(job, 0);
}

/* All run on one stack, which is copied in and out. Each request waits for 4 ms at least. */
UNTRACED static void share(void)
{
    static char copies[WORKERS][STACK_BYTES];
    for (int turn = 0; turn < 10 * WORKERS; turn++) {
        int number = turn % WORKERS;
        if (turn < WORKERS)
            prepare(&workers[number], *stacks, STACK_BYTES, serve);
        else
            memcpy(*stacks, copies[number], STACK_BYTES);
        resume(number);
        memcpy(copies[number], *stacks, STACK_BYTES);
        usleep(1000);
    }
}

UNTRACED static void take_turns(int turns)
{
    for (int turn = 0; turn < turns; turn++) {
        if (turn < WORKERS)
            prepare(&workers[turn], stacks[turn], STACK_BYTES, serve);
        resume(turn % WORKERS);
    }
    EXPECT_CALLS(request, turns);
    EXPECT_CALLS(resume, turns);
}

TRACED void visit(struct place *place)
{
    switch_places(&scheduler, place);
    WORK();
}

UNTRACED static void nap(void)
{
    usleep(50000);
}

UNTRACED static void nap_and_yield(struct place *self)
{
    nap();
    switch_places(self, &scheduler);
}

/* A coroutine that makes no traced call runs before any other has. */
UNTRACED static void hide(void)
{
    prepare(workers, *stacks, STACK_BYTES, nap_and_yield);
    visit(workers);
    take_turns(WORKERS);
}

/* Such a coroutine returns rather than yields. */
UNTRACED static void end_by_link(void)
{
    prepare(workers, *stacks, STACK_BYTES, NULL);
    workers->context.uc_link = &scheduler.context;
    makecontext(&workers->context, nap, 0);
    visit(workers);
    job();
}

TRACED void on_signal(int number)
{
    signals += number == SIGALRM;
}

/* On a signal stack that no wrapper has heard of. */
UNTRACED static void interrupt(void)
{
    CHECK(syscall(SYS_sigaltstack, &(stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES}, NULL) ==
          0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK | SA_RESTART},
              NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    take_turns(10000);
    signal(SIGALRM, SIG_IGN);
    EXPECT_CALLS(on_signal, signals);
}

TRACED void descend(int levels)
{
    char buffer[100000];
    __asm__ volatile("" : : "r"(buffer) : "memory");
    if (levels)
        descend(levels - 1);
    __asm__ volatile("" : : "r"(buffer) : "memory");
}

/* No coroutine at all, but a stack that grows past the limit that it started with. */
UNTRACED static void grow(void)
{
    SKIP_UNLESS(setrlimit(RLIMIT_STACK, &(struct rlimit){64 << 20, 64 << 20}) == 0);
    descend(200);
    EXPECT_CALLS(descend, 201);
}

UNTRACED int main(int count, char **arguments)
{
    CHECK(count == 2);
    if (strcmp(arguments[1], "drop") == 0)
        drop();
    else if (strcmp(arguments[1], "share") == 0)
        share();
    else if (strcmp(arguments[1], "interrupt") == 0)
        interrupt();
    else if (strcmp(arguments[1], "hide") == 0)
        hide();
    else if (strcmp(arguments[1], "link") == 0)
        end_by_link();
    else if (strcmp(arguments[1], "grow") == 0)
        grow();
    else
        take_turns(2 * WORKERS);
    return 0;
}
