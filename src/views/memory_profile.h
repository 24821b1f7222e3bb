/* Allocations, and what was never freed, for each call site of kmem:kmalloc. */
#pragma once

#include "read/narrow.h"
#include "views/output.h"

struct memory_row {
    char *site; /* safe to print */
    uint64_t blocks;
    uint64_t bytes;
    uint64_t leaked_blocks;
    uint64_t leaked_bytes;
};

/* The rows, most bytes first. */
struct memory_profile {
    ARRAY(struct memory_row *) rows;
    bool knows_frees;
};

/* Fails if the trace lacks the event. */
int memory_profile_init(struct memory_profile *profile, struct trace *trace, struct narrowing *narrowing,
                        progress_callback *progress, struct error *error);
void memory_profile_deinit(struct memory_profile *profile);

void memory_profile_print_table(const struct memory_profile *profile, struct output *output);
void memory_profile_print_csv(const struct memory_profile *profile, struct output *output);
