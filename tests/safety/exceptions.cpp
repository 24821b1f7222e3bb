// Throws and rethrows through traced frames, on two threads. Destructors run, and depths stay right.
#include "program.h"

#include <pthread.h>
#include <stdexcept>

extern "C" {
LEAF(in_destructor)
LEAF(in_handler)
LEAF(afterwards)
}

struct guard {
    UNTRACED ~guard()
    {
        in_destructor();
    }
};

TRACED void thrower(int depth)
{
    if (depth == 0)
        throw std::runtime_error("thrown");
    thrower(depth - 1);
    WORK();
}

TRACED void guarded(int depth)
{
    guard held;
    thrower(depth);
}

TRACED void tail_calls_guarded(int depth)
{
    guarded(depth);
}

TRACED void rethrower(int depth)
{
    try {
        tail_calls_guarded(depth);
    } catch (...) {
        in_handler();
        throw;
    }
}

// Its arguments go on the stack, so the stack pointer alone does not show that the calls before it are over.
TRACED long with_many(long a, long b, long c, long d, long e, long f, long g, long h)
{
    return a + b + c + d + e + f + g + h;
}

UNTRACED void *run(void *caught)
{
    for (int round = 0; round < 100; round++) {
        try {
            rethrower(round % 50 ? round % 7 : 700);
        } catch (const std::runtime_error &) {
            *static_cast<long *>(caught) += with_many(1, 0, 0, 0, 0, 0, 0, round);
        }
        afterwards();
    }
    return nullptr;
}

UNTRACED int main()
{
    long caught[2] = {};
    pthread_t other;
    pthread_create(&other, nullptr, run, &caught[0]);
    run(&caught[1]);
    pthread_join(other, nullptr);
    printf("%ld %ld\n", caught[0], caught[1]);
    EXPECT_CALLS(in_destructor, 200);
    EXPECT_DEPTH(in_handler, 1);
#ifndef SANITIZED
    // Under -O nopatch-exits a sanitized call's end is inferred, and a tail call then ends its caller.
    EXPECT_DEPTH(in_destructor, 3);
#endif
    EXPECT_DEPTH(with_many, 0);
    EXPECT_DEPTH(afterwards, 0);
    EXPECT_CALLS(afterwards, 200);
}
