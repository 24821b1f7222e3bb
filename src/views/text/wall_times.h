/* Prints a report's timestamps by the wall clock, in a form that --from and --to take. */
#pragma once

#include "read/wall_clock.h"

struct wall_times {
    struct trace *trace;
    /* What is printed of a date_text: the time of day alone, unless the date or the zone's offset changes. */
    size_t start;
    size_t width;
    /* The last second that was printed. Converting each line's time would be slow. */
    uint64_t second;
    struct date_text text;
};

/* The caller frees it. */
struct wall_times *wall_times_create(struct trace *trace);

/* A sentence for the header, which gives what the lines leave out. The caller frees it. */
char *wall_times_legend(const struct wall_times *times);
/* Returns the new end. */
char *put_wall_time(struct wall_times *times, char *at, uint64_t ticks);
