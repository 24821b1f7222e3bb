/* The process-wide variables of runtime/levels. */
#pragma once

#include "ring/ring_reader.h"
#include "ring/trace_buffer.h"
#include "runtime/core/variables.h"
#include "shm/call_counters.h"
#include "shm/call_level.h"

/* Stands for a function's caller once it has been seen to have several. */
#define MANY_CALLERS UINT32_MAX

/* Timed calls that the sample has shown. Their times are net of the hooks' cost. */
struct timed_calls {
    uint64_t total_ns;
    uint64_t longest_ns;
    uint32_t count;
};

static inline void timed_calls_add(struct timed_calls *calls, struct timed_calls more)
{
    *calls = (struct timed_calls){calls->total_ns + more.total_ns,
                                  max_u64(calls->longest_ns, more.longest_ns), calls->count + more.count};
}

/* Of several calls, the longest is left out, since it may have been preempted. There must be one. */
static inline uint64_t timed_calls_mean(struct timed_calls calls)
{
    return calls.count > 1 ? (calls.total_ns - calls.longest_ns) / (calls.count - 1) : calls.total_ns;
}

/* What the process has learned of a function, and the level that it wants for it. */
struct call_facts {
    uint32_t function;
    uint32_t caller; /* the number of the facts of the only one seen; 0 if none has been, or MANY_CALLERS */
    uint32_t orphaned_in; /* the last run in which its caller's entry was not seen */
    uint32_t nested;      /* the most calls that one of its calls has been seen to contain, on average */
    uint64_t mean_ns;     /* 0 until it has been seen timed */
    uint64_t weight;      /* see ranking.c */

    /* Of this round's sample. */
    uint32_t sampled_calls;
    uint32_t sampled_nested; /* within the timed ones */
    struct timed_calls sampled;

    struct timed_calls evidence; /* for the option light, since its last decision */
    uint64_t period_calls;       /* since the budget last looked for room */
    uint64_t held_until_ns;      /* it does not go up before this, by CLOCK_MONOTONIC */
    uint32_t calls;              /* in this round */
    uint32_t score;              /* see ranking.c */
    uint8_t wanted[CAUSE_COUNT]; /* enum call_level. It gets the lowest */
    uint8_t planned;             /* the enum call_level that the last ranking gave it */
    uint8_t falls;               /* how often it has gone down again after going up */
    bool has_risen;
    uint8_t slow_spells; /* how often the option light has moved it back */
    uint8_t reprieves;   /* how many rankings have left it out, for want of a sample */

    /* Copied from its site by steps_survey(). */
    uint8_t levels;
    uint8_t level;
    bool is_planted;
};

/* How far the sample has come in one ring. */
struct sampled_stream {
    uint64_t number; /* of a sub-buffer */
    uint32_t bytes;
    uint32_t filled; /* the commit word's offset at that time */
};

struct sampled_call {
    uint32_t facts;
    uint32_t head; /* of its entry */
    uint32_t calls_before;
    uint32_t cost_before;
    bool is_untimed;
};

/* Too large for the runtime's file, and so allocated at the first round. */
struct level_tables {
    struct ring_piece piece;
    struct sampled_call open[SHADOW_STACK_FRAMES];
    struct sampled_stream streams[BUFFER_MAX_STREAMS];
    bool is_own_row[SHADOW_STACK_COUNT];
    call_counter_row counted;      /* the sums over the process's own rows */
    call_counter_row counted_seen; /* the same at the last round */
};

struct budget_account {
    uint64_t cpu_ns;
    uint64_t own_cpu_ns; /* the control thread's, when the period began */
    /* These are in the unit of level_cost(). */
    uint64_t credit;
    uint64_t period_earned;
    uint64_t period_cost;
    uint64_t period_began_ns;
};

struct levels_state { // NOLINT(clang-analyzer-optin.performance.Padding): cache lines are kept apart
    /*
     * The writers take off each sub-buffer that they fill, and wake the control thread while this is
     * negative. The control thread stores it after each round.
     */
    OWN_CACHE_LINE int64_t bytes_until_round;
    /* The control thread stores these two, to say for what it is to be woken. */
    bool counts_bytes;
    bool minds_backlog;

    /* The rest is under the runtime's lock. */
    OWN_CACHE_LINE struct level_tables *tables;
    uint32_t *numbers; /* by function id: the index of its facts, or 0 */
    uint32_t id_limit;
    struct call_facts *facts; /* the first stands for all that have none */
    uint32_t count;
    uint32_t capacity;
    uint32_t image;   /* of the modules that these have room for */
    bool has_wishes;  /* some `wanted` has changed since steps_take() */
    bool has_counted; /* some function has been at LEVEL_COUNTED */

    uint64_t settings_key; /* of the settings that the levels were chosen for */
    uint32_t birth;        /* of the process that the members below describe; 0 to start afresh */
    uint32_t parent_birth; /* of the process that last forked */
    size_t catalog_seen;
    uint64_t pause_ns;
    uint64_t pause_bytes;
    uint32_t rounds_put_off;
    uint32_t switches_due; /* a bit for each of the next rounds that calls modules_switch() */
    uint32_t next_stream;
    uint32_t runs_sampled;
    struct budget_account budget;
    uint32_t backlog_at_cut; /* how full the rings were at the last cut, or have been since if less */
    uint64_t behind_at_ns;   /* when the recorder was last behind */
    bool has_backlog_steps;
};

RUNTIME_VARIABLE struct levels_state levels_state;
