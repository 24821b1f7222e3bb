/* Makes the accounts of many stretches of time, and reads only the parts of the trace that they lie in. */
#pragma once

#include "analysis/why/ledger.h"

struct account_query {
    uint32_t task;     /* its id */
    uint32_t function; /* if not 0, the stretch is a call of this, and goes with it to other threads */
    struct time_range range;
    uint32_t root;
    bool is_slow;
    size_t number; /* for the caller */
};

/* It takes over the account. `task` is the thread as it was then. */
typedef void account_callback(void *context, const struct account_query *query, const struct task *task,
                              struct account *account);

/* It sorts the queries. One whose thread has no record there gets no answer. */
void queries_answer(struct ledger_context *context, struct account_query *queries, size_t count,
                    account_callback *answer, void *answer_context);

/* How many records are in a tick of the trace, on average. */
double trace_density(const struct trace *trace);
/* To start reading somewhere else takes about as long as to read this many records. */
double trace_seek_records(const struct trace *trace);
