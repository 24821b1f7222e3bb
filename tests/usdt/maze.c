/* Code of many shapes, for scatter.py to put USDT sites in: loops, a jump table, tail calls, leaves and
 * reals. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RESULTS 24
#define APART __attribute__((noinline))

struct node {
    struct node *next;
    long value;
    double weight;
};

APART long same(long value)
{
    return value;
}

APART long first(const struct node *node)
{
    return node->value;
}

APART int compare(const void *one, const void *other)
{
    return (*(const long *)one > *(const long *)other) - (*(const long *)one < *(const long *)other);
}

APART long divisor(long one, long other)
{
    while (other) {
        long rest = one % other;
        one = other;
        other = rest;
    }
    return one;
}

APART long fibonacci(int number)
{
    return number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2);
}

/* A leaf, which keeps its array in the red zone. */
APART long shuffle(unsigned long seed)
{
    volatile unsigned char cells[32];
    for (int i = 0; i < 32; i++)
        cells[i] = (unsigned char)(seed >> i);
    unsigned __int128 sum = seed;
    for (int i = 0; i < 32; i++)
        sum += (unsigned __int128)cells[cells[i] % 32] << (i + 40);
    return (long)(sum >> 60);
}

APART double weigh(const struct node *node, double factor)
{
    double sum = 0;
    for (; node; node = node->next)
        sum = node->weight > sum ? sum + node->weight * factor : sum / 2;
    return sum;
}

APART long dispatch(int operation, long value, const struct node *node)
{
    switch (operation) {
    case 0:
        return same(value);
    case 1:
        value *= 3;
        /* fall through */
    case 2:
        return value + first(node);
    case 3:
        return divisor(value, 360);
    case 4:
        return fibonacci((int)(value % 7));
    case 5:
        return shuffle((unsigned long)value * 2654435761U);
    case 6:
        return (long)weigh(node, 1.5);
    default:
        return value < 0 ? -value : labs(value - 100);
    }
}

APART void walk(long results[RESULTS])
{
    struct node nodes[5];
    for (int i = 0; i < 5; i++)
        nodes[i] = (struct node){i < 4 ? &nodes[i + 1] : NULL, i * 7 + 1, i * 1.25 + 2};
    for (int i = 0; i < RESULTS; i++)
        results[i] = dispatch(i % 8, 12L * i + 5, &nodes[i % 5]);
    qsort(results, RESULTS, sizeof *results, compare);
}

static void *repeat(void *expected)
{
    for (long results[RESULTS]; access("stop", F_OK) != 0;) {
        walk(results);
        if (memcmp(results, expected, sizeof results) != 0)
            abort();
    }
    return NULL;
}

/* With an argument, two threads go on until there is a file named stop. */
int main(int argc, char **argv)
{
    (void)argv;
    long results[RESULTS];
    walk(results);
    for (int i = 0; i < RESULTS; i++)
        printf("%ld\n", results[i]);
    fflush(stdout);
    pthread_t thread;
    if (argc > 1 && pthread_create(&thread, NULL, repeat, results) == 0)
        return repeat(results) || pthread_join(thread, NULL);
    return 0;
}
