/*
 * events KIND COUNT prints the nanoseconds that one turn of a loop takes. KIND is empty, event, marker,
 * printk, malloc, lock, or pair: the event, while a second thread fires the same one. With -DLTTNG, the event
 * is LTTng-UST's, and the other two are its tracef().
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// clang-format off
#ifdef LTTNG
#include "lttng_events.h"

#include <lttng/tracef.h>

#define trace_bench_pair(first, second) lttng_ust_tracepoint(bench, pair, first, second)
#define trace_mark(name, ...) lttng_ust_tracef(__VA_ARGS__)
#define trace_printk lttng_ust_tracef
#else
#define TRACE_SYSTEM bench
#include <ftrail.h>
#include <pthread.h>

TRACE_EVENT(bench_pair,
    TP_PROTO(int first, int second),
    TP_ARGS(first, second),
    TP_STRUCT__entry(__field(int, first) __field(int, second)),
    TP_fast_assign(__entry->first = first; __entry->second = second;),
    TP_printk("first=%d second=%d", __entry->first, __entry->second));
#endif

/* Aligned, so that loops differ only in what they do. */
#define LOOP(name, statement) \
    static __attribute__((noinline, aligned(64))) void name(int count, const char *path __attribute__((unused))) \
    { \
        for (int turn = 0; turn < count; turn++) { \
            __asm__ volatile("" : "+r"(turn)); \
            statement; \
        } \
    }

LOOP(loop_empty, (void)0)
LOOP(loop_event, trace_bench_pair(turn, count))
LOOP(loop_marker, trace_mark(retry, "fd %d path %s", turn, path))
LOOP(loop_printk, trace_printk("fd %d path %s\n", turn, path))
LOOP(loop_malloc, void *volatile block = malloc(64); free(block))
LOOP(loop_lock, static pthread_mutex_t mutex; pthread_mutex_lock(&mutex); pthread_mutex_unlock(&mutex))
// clang-format on

static int is_over;

static void *accompany(void *count)
{
    while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED))
        trace_bench_pair(0, (int)(long)count);
    return NULL;
}

static void loop_pair(int count, const char *path)
{
    pthread_t other;
    __atomic_store_n(&is_over, 0, __ATOMIC_RELAXED);
    if (pthread_create(&other, NULL, accompany, (void *)(long)count) != 0)
        exit(1);
    loop_event(count, path);
    __atomic_store_n(&is_over, 1, __ATOMIC_RELAXED);
    pthread_join(other, NULL);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*loop)(int count, const char *path);
    } kinds[] = {{"empty", loop_empty},   {"event", loop_event},   {"marker", loop_marker},
                 {"printk", loop_printk}, {"malloc", loop_malloc}, {"lock", loop_lock},
                 {"pair", loop_pair}};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds && argc == 3; i++) {
        if (strcmp(argv[1], kinds[i].name) != 0)
            continue;
        int count = (int)strtol(argv[2], NULL, 10);
        /* Both tracers' rings get their pages first. */
        kinds[i].loop(count / 4, "/etc/hosts");
        double start = now();
        kinds[i].loop(count, "/etc/hosts");
        printf("%.4f\n", (now() - start) / count);
        return 0;
    }
    return 2;
}
