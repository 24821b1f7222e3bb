/* The program replaces malloc and more, with traced code. The runtime must call none of it. Use -fno-builtin.
 */
#include "program.h"

#include <dlfcn.h>
#include <pthread.h>

static long allocations;
static long intrusions;

TRACED void *malloc(size_t size)
{
    static _Alignas(16) char arena[1 << 22];
    static size_t used;
    __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED);
    return arena + __atomic_fetch_add(&used, (size + 31) & ~(size_t)15, __ATOMIC_RELAXED);
}

TRACED void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

TRACED void *realloc(void *old, size_t size)
{
    char *moved = malloc(size);
    for (size_t i = 0; old && i < size; i++)
        moved[i] = ((volatile char *)old)[i];
    return moved;
}

TRACED void free(void *block)
{
    (void)block;
    WORK();
}

#define INTRUDER(name)                                                                                       \
    TRACED long intruder_##name(void) __asm__(#name);                                                        \
    TRACED long intruder_##name(void)                                                                        \
    {                                                                                                        \
        intrusions++;                                                                                        \
        return -1;                                                                                           \
    }

INTRUDER(open)
INTRUDER(open64)
INTRUDER(close)
INTRUDER(mmap)
INTRUDER(mmap64)
INTRUDER(mprotect)
INTRUDER(strcmp)
INTRUDER(strlen)
INTRUDER(clock_gettime)
INTRUDER(dl_iterate_phdr)
INTRUDER(pthread_setspecific)
INTRUDER(pthread_mutex_lock)

TRACED void *worker(void *unused)
{
    free(malloc(10));
    return unused;
}

int main(void)
{
    /* The one exception: libc allocates for the control thread of a trail that can change. */
    const char *trail = getenv("FTRAIL_NAME");
    allocations -= trail && trail[0] == 'd';
    CHECK(dlopen("libm.so.6", RTLD_NOW));
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
    printf("%ld allocations, %ld intrusions\n", allocations, intrusions);
    EXPECT_ONCE_AT(worker, 0);
    return 0;
}
