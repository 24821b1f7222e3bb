/* Keeps the account of one stretch of a thread's time, from the events of a replay. */
#pragma once

#include "analysis/why/account.h"
#include "analysis/why/paths.h"

/* What the ledgers of one trace share. */
struct ledger_context {
    struct trace *trace;
    struct paths *paths;
    uint32_t *names; /* by function id: 0 until it is needed, and then its number in `paths`, plus 1 */
    double ns_per_tick;
    bool has_switches;
    /* These two are set once a record of the kind has been met. */
    bool has_waits;
    bool has_usage;
};

void ledger_context_init(struct ledger_context *context, struct trace *trace, struct paths *paths);
void ledger_context_deinit(struct ledger_context *context);

struct ledger_frame {
    uint32_t depth;
    uint32_t cell;
    bool is_whole; /* its call began within the stretch */
};

struct ledger {
    struct ledger_context *context;
    struct account account;
    struct time_range range;
    uint64_t now; /* the time up to which it has been kept */
    uint32_t root_cell;
    uint32_t stack; /* the task index that `frames` are of */
    uint32_t gaps;
    ARRAY(struct ledger_frame) frames;
    /* The times off the CPU since the last call or return. A wait that ends may turn out to hold them. */
    ARRAY(struct event) pauses;
    uint64_t waited_until;
    uint64_t last_fault; /* 0 unless that was the last thing to happen */
    struct thread_usage first_usage;
    uint64_t first_usage_at; /* 0 until it has had one */
};

/* Its paths lie below `root`. */
void ledger_init(struct ledger *ledger, struct ledger_context *context, struct time_range range,
                 uint32_t root);
/* Begins the paths with the calls that were open just before this event. */
void ledger_adopt_stack(struct ledger *ledger, const struct event *event);
/* Begins with the call that this event enters, which is at the root. */
void ledger_begin_call(struct ledger *ledger, const struct event *event);

/* Each of these takes what has happened to its thread. They leave out what is beyond its range. */
void ledger_take_call(struct ledger *ledger, const struct event *event);
void ledger_take_pause(struct ledger *ledger, const struct event *event, struct blame blame);
void ledger_take_wait(struct ledger *ledger, const struct wait *wait);
void ledger_take_fault(struct ledger *ledger, uint64_t time);
void ledger_take_usage(struct ledger *ledger, uint64_t time, const struct thread_usage *usage);

/* Leaves only the account, which the caller takes over. */
void ledger_finish(struct ledger *ledger);
