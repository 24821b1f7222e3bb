/* Arguments of every kind, for probes. */
#include "program.h"

#include <string.h>
#include <sys/mman.h>

struct request {
    int id;
    long len;
    const char *path;
    char tag[8];
    unsigned kind : 3;
    int bias : 5;
    union {
        short codes[2];
    };
    struct request *next;
};

struct pair {
    long first;
    double second;
};

struct large {
    long words[3];
};

int served = 7;
struct request last = {.id = 99};

TRACED int check(int n)
{
    served++;
    return n ? n * 3 : -22;
}

TRACED long handle(struct request *req, double weight, const char *name, int n)
{
    __asm__ volatile("" : : "r"(req), "r"(name), "x"(weight) : "memory");
    return check(n) + 100;
}

TRACED struct large spread(struct pair pair, struct large large, char c, int d, int e, int f, int g, short h)
{
    large.words[0] += pair.first + c + d + e + f + g + h;
    return large;
}

TRACED struct request *find(int id)
{
    return id ? &last : NULL;
}

int main(void)
{
    struct request second = {.id = 2};
    struct request first = {1, 40, "/index", "tag", 5, -3, {{404, -1}}, &second};
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + 4096, 4096, PROT_NONE);
    long sum = handle(&first, 1.5, memcpy(pages + 4091, "ed\ne", 5), 0);
    sum += handle((struct request *)8, 1.5, memset(pages + 4092, 'x', 4), 2);
    sum += spread((struct pair){1, 2}, (struct large){{10, 20, 30}}, 'c', 4, 5, 6, 7, -8).words[0];
    printf("%ld %d\n", sum, find(1)->id + !find(0));
    return 0;
}
