/* The kernel's function graph, as calls of the thread that it ran in. Every entry that is written gets an
 * exit. */
#pragma once

#include "collect/tracefs/raw.h"

/* Set the intake and zero the rest. */
struct kernel_graph {
    struct intake *intake;
    struct id_map functions; /* by the low half of their address */
};

void kernel_graph_deinit(struct kernel_graph *graph);

void kernel_graph_take_entry(struct kernel_graph *graph, const struct kernel_record *record);
void kernel_graph_take_exit(struct kernel_graph *graph, const struct kernel_record *record);
