/*
 * perf's samples of a process and of all that it starts. They are taken from outside, and need no privilege
 * where kernel.perf_event_paranoid is 2 or less.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"

#include <sys/types.h>

enum sample_kind {
    SAMPLE_TICK,    /* a thread has run for TICK_PERIOD_NS, and is at `code` */
    SAMPLE_FAULT,   /* the instruction at `code` could not reach `address` */
    SAMPLE_SERVED,  /* the kernel has resolved the thread's last fault */
    SAMPLE_MAPPING, /* `size` bytes of code are now at `address` */
    SAMPLE_EXEC,
    SAMPLE_START, /* of a thread, which a thread of the process `parent` has created */
    SAMPLE_END,   /* of a thread */
    SAMPLE_LOSS,
};

#define TICK_PERIOD_NS NS_PER_MS

struct sample {
    enum sample_kind kind;
    uint32_t pid;
    uint32_t tid;
    uint32_t parent;
    uint64_t ns;
    uint64_t code;
    uint64_t address;
    uint64_t stack_pointer; /* of a fault */
    /* Of a mapping. */
    uint64_t size;
    uint64_t offset;
    uint64_t inode;
    char *path;
};

struct samples {
    struct sample *items;
    size_t count;
    size_t capacity;
};

enum sample_stream {
    STREAM_TICKS,
    STREAM_FAULTS,
};

struct sample_rings;

/* With `at_exec`, sampling begins at the threads' next exec. On failure, it returns NULL with errno set. */
struct sample_rings *sample_rings_create(const pid_t *threads, size_t count, bool with_ticks, bool at_exec,
                                         struct error *error);
void sample_rings_destroy(struct sample_rings *rings);

void sample_rings_switch(struct sample_rings *rings, enum sample_stream stream, bool on);

/*
 * Passes the new samples to `take`, in order of time. It leaves out SAMPLE_FAULT, and the SAMPLE_SERVED of
 * minor faults.
 */
void sample_rings_drain(struct sample_rings *rings, void (*take)(void *context, const struct sample *sample),
                        void *context);

/*
 * Adds the samples that sample_rings_drain() leaves out: the latest of one process, since STREAM_FAULTS was
 * last switched on. Returns the time from which none has been overwritten.
 */
uint64_t sample_rings_read_faults(const struct sample_rings *rings, uint32_t pid, struct samples *samples);

/* Estimates how many page faults have been sampled so far, in all processes. */
uint64_t sample_rings_count_faults(const struct sample_rings *rings);
/* How many of perf's events a new thread inherits. */
size_t sample_rings_count_events(const struct sample_rings *rings);

void samples_sort(struct samples *samples);

/* How much locked memory the rings of all CPUs take. */
size_t sample_rings_locked_bytes(void);
