/* Optimised functions whose parameters are in their places, though debug information hardly shows it. */
#include <stdio.h>

#define KEPT __attribute__((noinline))

struct triple {
    long a, b, c;
};

volatile long sink;

/* GCC splits it in two, and with -flto lists its parameters twice. */
long split(long size, long other)
{
    if (size != other)
        return other;
    for (long i = 0; i < sink; i++) {
        sink = printf("%ld\n", i);
        puts("one");
        puts("two");
        puts("three");
        puts("four");
        puts("five");
    }
    return 1;
}

KEPT void ignore(long unused, long used)
{
    (void)unused;
    sink = used;
}

static KEPT void skip(struct triple triple, long used)
{
    sink = triple.a + used;
}

KEPT long drop(struct triple triple, long used)
{
    (void)triple;
    return used * 3;
}

/* `unused` has no place, but is too narrow to be what the frame's copy of `kept` is filled from. */
static KEPT void widen(int unused, volatile long kept)
{
    (void)unused;
    sink = kept;
}

static KEPT void many(long constant, long a, long b, long c, long d, long e, long f, long last)
{
    sink = constant + a + b + c + d + e + f;
    sink = last;
}

long (*volatile to_split)(long, long) = split;
void (*volatile to_ignore)(long, long) = ignore;
void (*volatile to_skip)(struct triple, long) = skip;

int main(int count, char **words)
{
    (void)words;
    if (count > 5)
        sink = split(sink, count);
    if (count > 6)
        sink = split(sink, 3);
    to_split(count, 7);
    to_ignore(count + 1, count + 2);
    to_skip((struct triple){count, 5, 6}, count);
    sink = drop((struct triple){count, 5, 6}, count);
    widen(count, count + 3);
    many(9, count, count, count, count, count, count, count + 7);
}
