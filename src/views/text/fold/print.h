/* Prints folded calls through a layout, and adds their counts to its lines. */
#pragma once

#include "views/text/fold/tree.h"
#include "views/text/layout.h"

struct fold_printer {
    struct text_view *view;
    const struct text_layout *layout;
    unsigned omissions;      /* the reasons for which any function may have calls that the report lacks */
    const struct task *task; /* of the nodes that are printed next */
    double share;            /* see `min_share` in struct text_folding; 0 while all calls are listed */
    uint32_t last_thread;
    uint32_t last_coroutine;
    uint64_t lines;
};

/* Prints an event as the plain report does. */
void fold_print_event(struct fold_printer *printer, const struct event *event);
/* Prints siblings that fold_survey() has seen. Ordinary calls that took less than `least` are summed up. */
void fold_print_list(struct fold_printer *printer, const struct fold_node *list, uint64_t least);
