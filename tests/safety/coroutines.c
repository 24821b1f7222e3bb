/* Coroutines on the heap and inside main's frame, resumed by the main thread and by others. */
#include "program.h"

#include <pthread.h>
#include <ucontext.h>

#define STACK_BYTES 65536
#define STEPS 60

struct coroutine {
    ucontext_t own;
    ucontext_t resumer;
    long sum;
};

static struct coroutine coroutines[3];

LEAF(step)
LEAF(back_in_resumer)
LEAF(at_the_end)

TRACED long yield(struct coroutine *self, long value)
{
    swapcontext(&self->own, &self->resumer);
    return value + 1;
}

TRACED void body(int index)
{
    struct coroutine *self = &coroutines[index];
    for (long i = 0; i < STEPS - 1; i++) {
        step();
        self->sum += yield(self, i);
    }
}

TRACED void *resume_all(void *unused)
{
    for (int i = 0; i < 3; i++) {
        swapcontext(&coroutines[i].resumer, &coroutines[i].own);
        back_in_resumer();
    }
    return unused;
}

UNTRACED static void *on_another_thread(void *unused)
{
    return resume_all(unused);
}

UNTRACED static void prepare(int index, char *stack)
{
    getcontext(&coroutines[index].own);
    coroutines[index].own.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    coroutines[index].own.uc_link = &coroutines[index].resumer;
    makecontext(&coroutines[index].own, (void (*)(void))body, 1, index);
}

UNTRACED int main(void)
{
    char in_frame[STACK_BYTES];
    static char in_data[STACK_BYTES];
    char *on_heap = malloc(STACK_BYTES);
    prepare(0, on_heap);
    prepare(1, in_frame);
    prepare(2, in_data);
    for (int round = 0; round < STEPS; round++) {
        pthread_t thread;
        if (round % 3 != 2)
            resume_all(NULL);
        else if (pthread_create(&thread, NULL, on_another_thread, NULL) == 0)
            pthread_join(thread, NULL);
    }
    at_the_end();
    free(on_heap);
    printf("%ld %ld %ld\n", coroutines[0].sum, coroutines[1].sum, coroutines[2].sum);
    EXPECT_CALLS(step, 3 * (STEPS - 1));
    EXPECT_CALLS(yield, 3 * (STEPS - 1));
    EXPECT_CALLS(resume_all, STEPS);
    EXPECT_DEPTH(step, 1);
    EXPECT_DEPTH(back_in_resumer, 1);
    EXPECT_ONCE_AT(at_the_end, 0);
    return 0;
}
