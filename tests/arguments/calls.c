/* Passes and returns values of each kind that takes its own way into a record. */
#include "program.h"

#include <fcntl.h>
#include <math.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

/* Makes a function read a value, so that no compiler leaves it out. */
#define USE(value) __asm__ volatile("" : : "g"(value) : "memory")

enum method {
    GET,
    PUT,
};

struct point {
    int x;
    int y;
};

struct range {
    long from;
    double share;
};

static jmp_buf escape;

TRACED double cost(double a, int n)
{
    return a * n;
}

TRACED float halve(float x)
{
    return x / 2;
}

TRACED int handle(int id, const char *path)
{
    USE(id);
    USE(cost(4.5, 3));
    return path && (unsigned long)path > 4096 && strlen(path) == 2 ? -2 : 0;
}

TRACED long sum(signed char a, unsigned short b, int c, unsigned d, long e, unsigned long f)
{
    return a + b + c + (long)d + e + (long)f;
}

TRACED long spill(long a, long b, long c, long d, long e, long f, long g, int h)
{
    return a + b + c + d + e + f + g + h;
}

TRACED bool allows(enum method method, bool is_owner, const int *mark)
{
    USE(mark);
    return method == GET || is_owner;
}

TRACED struct point mirror(struct point point)
{
    return (struct point){point.y, point.x};
}

TRACED struct range widen(long from, double share)
{
    return (struct range){from, share * 2};
}

TRACED const char *name_of(enum method method)
{
    return method == GET ? "get" : "put";
}

TRACED long last(long n)
{
    return n + 1;
}

TRACED long first(long n)
{
    return last(2 * n);
}

TRACED int say(const char *format, ...)
{
    return (int)strlen(format);
}

TRACED int leave(int how)
{
    if (how)
        longjmp(escape, how);
    return 0;
}

LEAF(nothing)

UNTRACED static void call_libc(void)
{
    static char *volatile kept;
    static volatile double half = 0.5;
    kept = malloc(100);
    free(kept);
    CHECK(open("/no/such/file", O_RDONLY) < 0);
    CHECK(write(1, "a\nbc", 3) == 3);
    half = pow(half, 2.5 - half);
    kept = getenv("COLOUR");
}

int main(int argc, char **argv)
{
    static char long_path[2000];
    if (argc > 1) {
        call_libc();
        USE(argv);
        return 0;
    }
    USE(handle(42, "/x"));
    USE(halve(0.5F));
    USE(sum(-1, 65535, -3, 4000000000, -5000000000, 6));
    USE(spill(1, 2, 3, 4, 5, 6, 7, -8));
    USE(allows(PUT, true, (const int *)0x10));
    USE(mirror((struct point){1, -2}).x);
    USE(widen(7, 0.25).from);
    USE(name_of(PUT));
    USE(first(5));
    USE(say("a\tb", 1));
    if (!setjmp(escape))
        USE(leave(3));
    nothing();
    USE(handle(1, NULL));
    USE(handle(2, (const char *)8));
    USE(handle(3, memset(long_path, 'a', sizeof long_path - 1)));
    return 0;
}
