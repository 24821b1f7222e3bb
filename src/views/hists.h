/* Prints the saved tables of hist triggers (event/hist/saved.h), with names for their addresses. */
#pragma once

#include "read/trace.h"

#include <stdio.h>

/* Set the first three members, and zero the rest. */
struct hist_view {
    struct symbols *symbols;
    FILE *out;
    /* The tables are of several events, so each is headed by its own. Those that only keep a field are left
     * out. */
    bool names_events;

    size_t printed;
    size_t damaged;
    uint64_t dropped; /* the hits that all the tables had no room for */
};

/* Prints one more table. `view` is a struct hist_view, so that this can serve as a saved_hist_visitor. */
void hist_view_print(void *view, const void *bytes, size_t size);

/* Returns the text of all of a trace's tables, each under its event. The caller frees it. `view` gets the
 * totals. */
char *hist_view_text(struct trace *trace, struct hist_view *view);
