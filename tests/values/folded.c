/* Two functions with the same code and different types, and an alias of one. */
#ifndef LINKAGE
#define LINKAGE
#endif

struct whole {
    int n;
};

struct real {
    float n;
};

const void *volatile seen;
volatile int calls;

LINKAGE __attribute__((noinline)) void keep_whole(struct whole *w)
{
    seen = w;
    calls++;
}

LINKAGE __attribute__((noinline)) void keep_real(struct real *r)
{
    seen = r;
    calls++;
}

#ifndef __cplusplus
void keep(struct whole *w) __attribute__((alias("scale")));
#endif

__attribute__((noinline)) void scale(struct whole *w)
{
    calls += w->n;
}

int main(void)
{
    static struct real real = {2.5F};
    static struct whole whole = {7};
    /* Given a constant address, GCC would clone the functions. */
    struct real *volatile to_real = &real;
    struct whole *volatile to_whole = &whole;
    keep_real(to_real);
    if (!calls)
        keep_whole(to_whole);
    scale(to_whole);
    return 0;
}
