/*
 * The benchmarks' own workloads. Each prints nanoseconds.
 *
 *   loop floor                 two back-to-back rdtsc
 *   loop mono                  two back-to-back reads of CLOCK_MONOTONIC
 *   loop leaf CALLS [THREADS]  a call to a function that does next to nothing, on the slowest thread
 *   loop three CALLS           the same with three arguments
 *   loop text CALLS            the same with a string on the heap
 *   loop tail                  single calls: p99.9, p99.99, then the median and the worst first call
 */
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <x86intrin.h>

#define UNTRACED __attribute__((patchable_function_entry(0, 0)))
#define FLOOR_TURNS 2000000
#define TAIL_CALLS 2000000
#define MOST_THREADS 2

#define LEAF(name)                                                                                           \
    __attribute__((noinline)) static long name(long x)                                                       \
    {                                                                                                        \
        __asm__ volatile("# " #name : "+r"(x));                                                              \
        return x * 3 + 1;                                                                                    \
    }

// clang-format off
#define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8) X(n##9)
#define HUNDRED(X, n) TEN(X, n##0) TEN(X, n##1) TEN(X, n##2) TEN(X, n##3) TEN(X, n##4) \
                      TEN(X, n##5) TEN(X, n##6) TEN(X, n##7) TEN(X, n##8) TEN(X, n##9)
#define COLD_LEAVES(X) HUNDRED(X, a) HUNDRED(X, b) HUNDRED(X, c) HUNDRED(X, d) HUNDRED(X, e)
#define LISTED(name) name,
LEAF(leaf)
COLD_LEAVES(LEAF)
static long (*const cold_leaves[])(long) = {COLD_LEAVES(LISTED)};
// clang-format on

UNTRACED static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

UNTRACED static void measure_floor(void)
{
    double start = now();
    for (int i = 0; i < FLOOR_TURNS; i++)
        __asm__ volatile("rdtsc; rdtsc" : : : "rax", "rdx");
    printf("%.3f\n", (now() - start) / FLOOR_TURNS);
}

UNTRACED static void measure_monotonic(void)
{
    struct timespec time;
    double start = now();
    for (int i = 0; i < 2 * FLOOR_TURNS; i++)
        clock_gettime(CLOCK_MONOTONIC, &time);
    printf("%.3f\n", (now() - start) / FLOOR_TURNS);
}

struct worker {
    pthread_t thread;
    long calls;
    double ns;
};

__attribute__((noinline)) static void *call_leaf(void *argument)
{
    struct worker *worker = argument;
    long calls = worker->calls;
    long value = 0;
    double start = now();
    for (long i = 0; i < calls; i++)
        value = leaf(value) & 0xffff;
    worker->ns = (now() - start) / (double)calls;
    return NULL;
}

__attribute__((noinline)) long three(long a, int b, const long *c)
{
    __asm__ volatile("" : "+r"(a) : "r"(b), "r"(c));
    return a * 3 + 1;
}

__attribute__((noinline)) long text(long a, const char *string)
{
    __asm__ volatile("" : "+r"(a) : "r"(string));
    return a * 3 + 1;
}

UNTRACED static void measure_arguments(long calls, const char *string)
{
    long value = 0;
    double start = now();
    for (long i = 0; !string && i < calls; i++)
        value = three(value, (int)i, &calls) & 0xffff;
    for (long i = 0; string && i < calls; i++)
        value = text(value, string) & 0xffff;
    printf("%.3f\n", (now() - start) / (double)calls);
}

/* Each thread gets a CPU of its own. */
UNTRACED static void measure_threads(long calls, int count)
{
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    struct worker workers[MOST_THREADS];
    for (int i = 0, cpu = 0; i < count; i++, cpu++) {
        while (!CPU_ISSET(cpu % CPU_SETSIZE, &allowed))
            cpu++;
        cpu_set_t own;
        CPU_ZERO(&own);
        CPU_SET(cpu % CPU_SETSIZE, &own);
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setaffinity_np(&attributes, sizeof own, &own);
        workers[i].calls = calls;
        pthread_create(&workers[i].thread, &attributes, call_leaf, &workers[i]);
    }
    double slowest = 0;
    for (int i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        slowest = workers[i].ns > slowest ? workers[i].ns : slowest;
    }
    printf("%.3f\n", slowest);
}

UNTRACED static uint32_t time_call(long (*function)(long))
{
    _mm_lfence();
    uint64_t start = __rdtsc();
    _mm_lfence();
    function(1);
    _mm_lfence();
    return (uint32_t)(__rdtsc() - start);
}

UNTRACED static int compare(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

UNTRACED static void measure_tail(void)
{
    enum {
        COLD = sizeof cold_leaves / sizeof *cold_leaves
    };
    static uint32_t first[COLD];
    static uint32_t ticks[TAIL_CALLS];
    memset(ticks, 1, sizeof ticks);
    double start = now();
    uint64_t start_ticks = __rdtsc();
    for (int i = 0; i < COLD; i++)
        first[i] = time_call(cold_leaves[i]);
    for (int i = 0; i < TAIL_CALLS; i++)
        ticks[i] = time_call(leaf);
    double scale = (now() - start) / (double)(__rdtsc() - start_ticks);
    qsort(first, COLD, sizeof *first, compare);
    qsort(ticks, TAIL_CALLS, sizeof *ticks, compare);
    uint32_t results[] = {ticks[TAIL_CALLS - TAIL_CALLS / 1000], ticks[TAIL_CALLS - TAIL_CALLS / 10000],
                          first[COLD / 2], first[COLD - 1]};
    printf("%.0f %.0f %.0f %.0f\n", results[0] * scale, results[1] * scale, results[2] * scale,
           results[3] * scale);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "floor") == 0) {
        measure_floor();
    } else if (argc == 2 && strcmp(argv[1], "mono") == 0) {
        measure_monotonic();
    } else if (argc == 2 && strcmp(argv[1], "tail") == 0) {
        measure_tail();
    } else if (argc == 3 && strcmp(argv[1], "leaf") == 0) {
        struct worker worker = {.calls = strtol(argv[2], NULL, 10)};
        call_leaf(&worker);
        printf("%.3f\n", worker.ns);
    } else if (argc == 3 && strcmp(argv[1], "three") == 0) {
        measure_arguments(strtol(argv[2], NULL, 10), NULL);
    } else if (argc == 3 && strcmp(argv[1], "text") == 0) {
        char *string = strdup("/a/path/of/the/usual/length");
        measure_arguments(strtol(argv[2], NULL, 10), string);
        free(string);
    } else if (argc == 4 && strcmp(argv[1], "leaf") == 0) {
        measure_threads(strtol(argv[2], NULL, 10), strcmp(argv[3], "1") == 0 ? 1 : MOST_THREADS);
    } else {
        return 2;
    }
    return 0;
}
