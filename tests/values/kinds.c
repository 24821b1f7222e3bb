/* Results and parameters that are not one whole integer register. */
#include <stdio.h>

#define APART __attribute__((noinline))

struct pair {
    int low;
    int high;
};

struct point {
    double x;
    double y;
};

struct large {
    long words[3];
    long last;
};

volatile long sink;
const void *volatile seen;

APART void nothing(long n)
{
    sink = n;
}

APART double real(long n)
{
    return (double)n / 4;
}

APART long double extended(long n)
{
    return n;
}

APART __int128 huge(long n)
{
    return (__int128)n << 64;
}

APART struct pair pair(long n)
{
    return (struct pair){(int)n, 2};
}

APART struct point point(long n)
{
    return (struct point){(double)n, 2};
}

APART struct large large(long n)
{
    return (struct large){.last = n};
}

/* Each leaves the upper bits of its argument in %rax. */
APART signed char narrow(long n)
{
    return (signed char)n;
}

APART unsigned natural(long n)
{
    return (unsigned)n;
}

APART long mixed(double weight, int count, struct pair pair, long double extended, const struct large *large,
                 ...)
{
    return (long)weight + count + pair.high + (long)extended + large->last;
}

APART long overwrites(long a, long b, long c, long d, long e, long f, long g, const char *text)
{
    seen = &g;
    g += a + b + c + d + e + f + *text;
    sink = g;
    seen = NULL;
    return g;
}

APART __attribute__((ms_abi)) long windows(long first, long second)
{
    return first - second;
}

int main(void)
{
    long one = sink + 1;
    struct large made = large(one + 6);
    nothing(one);
    sink = (long)(real(one) + extended(one) + (long)(huge(one) >> 64) + pair(one).low + point(one).x);
    sink = (unsigned char)narrow(one + 0x1234567e9);
    sink = natural(one + 0xffffffe9);
    sink = mixed(0.5 * (double)one, (int)(one + 0x700000002), (struct pair){1, (int)one}, one, &made, 1);
    sink = overwrites(one, one, one, one, one, one, one + 6, "text");
    printf("%ld\n", windows(one + 4, one + 1));
    return 0;
}
