/* Turns the values of --from and --to into a range of a trace's ticks. */
#pragma once

#include "read/replay.h"

struct time_choice {
    struct time_range range;
    char remark[512]; /* that a time lies outside of the trace, where that is no error; or empty */
};

/* Either text may be NULL. */
int time_choice_init(struct time_choice *choice, struct trace *trace, const char *from, const char *to,
                     struct error *error);

struct timestamp_text {
    char text[32];
};

/* As a report prints it, and as these flags take it. */
struct timestamp_text timestamp_text(struct trace *trace, uint64_t ticks);
