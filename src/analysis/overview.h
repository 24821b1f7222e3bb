/* What a trace is of, what it holds and what it lacks, found without replaying its records. */
#pragma once

#include "read/wall_clock.h"

struct overview_thread {
    uint32_t pid; /* 0 if it is not known */
    uint32_t tid;
    uint64_t first_time;
    uint64_t named_at; /* the time of the run that `name` is from */
    /* These two are not yet safe to print. */
    char first_name[THREAD_NAME_BYTES];
    char name[THREAD_NAME_BYTES];
};

struct overview_module {
    const struct symbol_module *module;
    uint32_t traceable;
    uint32_t unnamed; /* of those that are traceable */
};

/* A suspend, or a step of the wall clock. */
struct clock_break {
    uint64_t time; /* the first tick after it */
    uint64_t suspended_ns;
    int64_t step_ns; /* by how much more than that the wall clock moved */
};

enum lack_kind {
    LACK_LOST,
    LACK_CUT,
    LACK_DAMAGED,
    LACK_THRESHOLD,
    LACK_DEPTH,
    LACK_DURATIONS,
    LACK_STEPS,
    LACK_UNTRACED,
    LACK_NAMES,
    LACK_OTHER,
    LACK_KINDS,
};

struct lack {
    enum lack_kind kind;
    char *sentence; /* not yet safe to print */
};

struct overview {
    struct trace *trace;
    struct time_range span; /* from the first record to the last; both are 0 if there is none */
    uint64_t duration_ns;
    struct wall_span wall;
    ARRAY(struct clock_break) breaks;
    ARRAY(struct overview_thread) threads; /* by pid, and then by tid */
    size_t processes;                      /* 0 if some thread's is not known */
    ARRAY(struct overview_module) modules; /* those with traceable functions, the most first */
    ARRAY(const struct passed_over *) untraced;
    uint64_t counted_calls; /* those without records */
    struct mark quality;    /* of a count of its calls */
    ARRAY(struct lack) lacks;
};

void overview_init(struct overview *overview, struct trace *trace);
void overview_deinit(struct overview *overview);

const char *lack_kind_name(enum lack_kind kind);
