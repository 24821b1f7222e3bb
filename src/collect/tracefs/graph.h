/*
 * Records the kernel's function graph as calls of the threads that it ran in. Every entry that is written
 * gets an exit.
 */
#pragma once

#include "collect/tracefs/raw.h"

/* To initialise one, set `pipeline` and zero the rest. */
struct kernel_graph {
    struct pipeline *pipeline;
    struct id_map functions; /* function ids, by the low 32 bits of the address */
};

void kernel_graph_deinit(struct kernel_graph *graph);

void kernel_graph_take_entry(struct kernel_graph *graph, const struct kernel_record *record);
void kernel_graph_take_exit(struct kernel_graph *graph, const struct kernel_record *record);
