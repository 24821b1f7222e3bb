/* Calls and time for each function. Functions that print alike, such as C++ overloads, share a row. */
#pragma once

#include "read/narrow.h"
#include "views/off_cpu.h"
#include "views/output.h"

struct profile_row {
    const char *name;
    uint64_t calls;
    uint64_t total; /* in ticks; a recursive call's time counts once */
    uint64_t self;
    struct off_cpu_time off_cpu; /* within the total */
};

/* The rows, longest total first. Their names last as long as the trace. */
struct profile {
    ARRAY(struct profile_row) rows;
    bool knows_off_cpu;
};

void profile_init(struct profile *profile, struct trace *trace, struct narrowing *narrowing,
                  progress_callback *progress);
void profile_deinit(struct profile *profile);

void profile_print_table(const struct profile *profile, const struct trace *trace, struct output *output);
void profile_print_csv(const struct profile *profile, const struct trace *trace, struct output *output);
