/* Prints the overview of a trace, for people or as JSON. */
#pragma once

#include "analysis/overview.h"
#include "views/output.h"

struct overview_view {
    const struct overview *overview;
    struct output *output;
    /* The settings' names belong to the control files, so the caller gives them. */
    const char *clock;
    const char *options; /* those that differ from the defaults, with a space between two */
    bool lists_all;      /* people otherwise see only the start of a long list */
    bool is_checked;     /* every chunk has been read, so all damage is known */
};

void overview_print_text(const struct overview_view *view);
void overview_print_json(const struct overview_view *view);
