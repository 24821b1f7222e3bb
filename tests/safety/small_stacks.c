/* Makes each kind of hook run with 512 bytes of stack: in coroutines, in a signal handler and in a thread. */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#define ROOM_BYTES 512
#define STACK_BYTES 65536
#define PAINT 0x5a
#define ROUNDS 3000

/* Each stack is the upper half of a block, and the lower half is painted. */
static char *bottom;

UNTRACED stack_t stack_in(char *block)
{
    bottom = block;
    return (stack_t){.ss_sp = block + STACK_BYTES / 2, .ss_size = STACK_BYTES / 2};
}

TRACED double scale(const char *name, double value)
{
    return value * name[0];
}

/* Uses up the stack but for ROOM_BYTES, and sees that nothing below those is touched. */
UNTRACED void work(void)
{
    char *limit = bottom + STACK_BYTES / 2;
    volatile char *used = __builtin_alloca((size_t)((char *)__builtin_frame_address(0) - limit) - ROOM_BYTES);
    used[0] = 1;
    for (volatile char *at = bottom; at < limit; at++)
        *at = PAINT;
    int right = 0;
    for (int round = 0; round < ROUNDS; round++)
        right += scale("\2", round) == 2.0 * round;
    CHECK(right == ROUNDS);
    for (volatile char *at = bottom; at < limit; at++)
        CHECK(*at == PAINT);
}

UNTRACED void in_coroutine(char *stack)
{
    static ucontext_t outside;
    static ucontext_t inside;
    getcontext(&inside);
    inside.uc_stack = stack_in(stack);
    inside.uc_link = &outside;
    makecontext(&inside, work, 0);
    swapcontext(&outside, &inside);
}

UNTRACED void handle(int number)
{
    (void)number;
    work();
}

UNTRACED void *in_thread(void *unused)
{
    work();
    return unused;
}

UNTRACED int main(void)
{
    static _Alignas(64) char far[STACK_BYTES];
    char local[2][STACK_BYTES];
    stack_t signal_stack = stack_in(local[0]);
    CHECK(sigaltstack(&signal_stack, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    in_coroutine(local[1]);
    in_coroutine(far);

    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack_in(far).ss_sp, STACK_BYTES / 2);
    CHECK(pthread_create(&thread, &attributes, in_thread, NULL) == 0);
    pthread_join(thread, NULL);
    bottom = NULL;
    EXPECT_CALLS(scale, 4 * ROUNDS);
    return 0;
}
