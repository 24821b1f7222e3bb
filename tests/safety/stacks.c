/* Recursion far beyond the stored stack, with tail calls in it, and threads with the smallest stack. */
#include "program.h"

#include <limits.h>
#include <pthread.h>

#define DEPTH 3000

LEAF(at_the_bottom)
LEAF(on_small_stack)
LEAF(at_the_end)

TRACED long bounce(long depth);

TRACED long recurse(long depth)
{
    if (!depth) {
        at_the_bottom();
        return 0;
    }
    long below = bounce(depth - 1);
    WORK();
    return below + 1;
}

TRACED long bounce(long depth)
{
    return recurse(depth);
}

TRACED void *small(void *unused)
{
    /* Leaves the hooks what docs/limits.md says that they need. */
    char *lowest;
    size_t size;
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&lowest, &size);
    volatile char *used = __builtin_alloca((size_t)((char *)&size - lowest) - 512);
    used[0] = 1;
    for (int i = 0; i < 10000; i++)
        on_small_stack();
    return unused;
}

int main(void)
{
    printf("%ld\n", recurse(DEPTH));
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, small, NULL) == 0);
    pthread_join(thread, NULL);
    at_the_end();
    EXPECT_CALLS(recurse, DEPTH + 1);
    EXPECT_CALLS(bounce, DEPTH);
    EXPECT_CALLS(at_the_bottom, 1);
    EXPECT_CALLS(on_small_stack, 10000);
    EXPECT_ONCE_AT(at_the_end, 1);
    return 0;
}
