/* Does what each line of its standard input says, and answers "done". Some orders leave calls open until
 * "go". */
#include "program.h"

#include "arch/injection.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

int late_with_frame(const int *), hops_to_padding(int), hops_to_donor(int), enters_by_hop(const int *);

static char line[64];
static ucontext_t main_context, fiber_context;

UNTRACED static char *answer(void)
{
    CHECK(puts("done") && !fflush(stdout));
    return fgets(line, sizeof line, stdin);
}

/* It makes a function long enough for its entry and its exit to have a window each. */
#define BUSY() __asm__ volatile(".rept 4; mov $0, %%eax; .endr" : : : "eax")

TRACED int tail_callee(int value)
{
    return value;
}

TRACED int late_callee(int value)
{
    return value;
}

TRACED void brief(void)
{
    BUSY();
}

TRACED void stays_open(void)
{
    BUSY();
    answer();
    BUSY();
}

TRACED void is_suspended(void)
{
    BUSY();
    CHECK(swapcontext(&fiber_context, &main_context) == 0);
    BUSY();
}

UNTRACED static void run_fiber(void)
{
    static char stack[256 * 1024];
    CHECK(getcontext(&fiber_context) == 0);
    fiber_context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber_context.uc_link = &main_context;
    makecontext(&fiber_context, is_suspended, 0);
    CHECK(swapcontext(&main_context, &fiber_context) == 0);
    answer();
    CHECK(swapcontext(&main_context, &fiber_context) == 0);
}

TRACED void is_entering(void)
{
    BUSY();
}

UNTRACED static void *run_entering(void *unused)
{
    is_entering();
    brief();
    return unused;
}

/* Holds a thread in its first entry's hook, before that has pushed a frame. It needs the runtime with
 * injection points. */
UNTRACED static void hold_in_hook(void)
{
    struct injection_point *(*list)(size_t *) = dlsym(RTLD_DEFAULT, "ftrail_list_injection_points");
    size_t count;
    volatile struct injection_point *point = list(&count);
    while (strcmp(point->name, "slow:depth_read") != 0)
        point++;
    point->countdown = 1;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_entering, NULL) == 0);
    while (!point->is_waiting)
        usleep(1000);
    answer();
    point->is_waiting = 0;
    CHECK(pthread_join(thread, NULL) == 0);
}

UNTRACED int main(void)
{
    const int five = 5;
    while (answer()) {
        if (strcmp(line, "open\n") == 0)
            stays_open();
        else if (strcmp(line, "suspend\n") == 0)
            run_fiber();
        else if (strcmp(line, "enter\n") == 0)
            hold_in_hook();
        else if (strcmp(line, "late\n") == 0)
            CHECK(late_with_frame(&five) == 10);
        else if (strcmp(line, "hop\n") == 0)
            CHECK(hops_to_padding(1) == 2 && hops_to_donor(1) == 12 && enters_by_hop(&five) == 1005);
        brief();
    }
    return 0;
}
