/*
 * Coroutines on small stacks make random calls, and go from thread to thread. level_N is always called at
 * depth N + 1, and some of them have large frames.
 */
#include "switcher.h"

#include <pthread.h>

#define COROUTINES 200
#define THREADS 3
#define STACK_BYTES 32768
#define TURNS 40
#define LEVELS 4

struct coroutine {
    struct place place;
    struct place *scheduler;
    unsigned seed;
    int turns;
    bool is_taken;
    bool is_done;
};

static struct coroutine coroutines[COROUTINES];
static long calls[LEVELS];
static int running = COROUTINES;

TRACED void yield(struct coroutine *self)
{
    switch_places(&self->place, self->scheduler);
    WORK();
}

INLINED void work(struct coroutine *self, int level, void (*deeper)(struct coroutine *))
{
    __atomic_fetch_add(&calls[level], 1, __ATOMIC_RELAXED);
    for (unsigned step; self->turns < TURNS && (step = (unsigned)rand_r(&self->seed) % 8) > 1;) {
        self->turns += step < 4;
        if (step == 2)
            yield(self);
        else if (step == 3)
            switch_places(&self->place, self->scheduler);
        else if (deeper)
            deeper(self);
    }
}

#define LEVEL(number, deeper, bytes)                                                                         \
    TRACED void level_##number(struct coroutine *self)                                                       \
    {                                                                                                        \
        char buffer[bytes];                                                                                  \
        __asm__ volatile("" : : "r"(buffer) : "memory");                                                     \
        work(self, number, deeper);                                                                          \
        __asm__ volatile("" : : "r"(buffer) : "memory");                                                     \
    }

LEVEL(3, NULL, 16)
LEVEL(2, level_3, 6000)
LEVEL(1, level_2, 16)
LEVEL(0, level_1, 2000)

TRACED void serve(struct coroutine *self)
{
    while (self->turns < TURNS)
        level_0(self);
    WORK();
}

UNTRACED static void start(struct place *place)
{
    struct coroutine *self = (struct coroutine *)place;
    serve(self);
    self->is_done = true;
    __atomic_fetch_sub(&running, 1, __ATOMIC_RELAXED);
    switch_places(place, self->scheduler);
}

TRACED void resume(struct coroutine *coroutine, struct place *scheduler)
{
    coroutine->scheduler = scheduler;
    switch_places(scheduler, &coroutine->place);
    WORK();
}

TRACED void *schedule(void *number)
{
    struct place scheduler = {0};
    for (unsigned seed = (unsigned)(size_t)number; __atomic_load_n(&running, __ATOMIC_RELAXED);) {
        struct coroutine *next = &coroutines[rand_r(&seed) % COROUTINES];
        if (__atomic_exchange_n(&next->is_taken, true, __ATOMIC_ACQUIRE))
            continue;
        resume(next, &scheduler);
        __atomic_store_n(&next->is_taken, next->is_done, __ATOMIC_RELEASE);
    }
    return NULL;
}

UNTRACED int main(void)
{
    char *stacks = malloc((size_t)COROUTINES * STACK_BYTES);
    for (size_t i = 0; i < COROUTINES; i++) {
        prepare(&coroutines[i].place, stacks + i * STACK_BYTES, STACK_BYTES, start);
        coroutines[i].seed = (unsigned)i;
    }
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, schedule, (void *)i) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    EXPECT_CALLS(serve, COROUTINES);
    EXPECT_CALLS(level_0, calls[0]);
    EXPECT_CALLS(level_1, calls[1]);
    EXPECT_CALLS(level_2, calls[2]);
    EXPECT_CALLS(level_3, calls[3]);
    EXPECT_DEPTH(serve, 0);
    EXPECT_DEPTH(level_0, 1);
    EXPECT_DEPTH(level_1, 2);
    EXPECT_DEPTH(level_2, 3);
    EXPECT_DEPTH(level_3, 4);
    EXPECT_DEPTH(resume, 1);
    return 0;
}
