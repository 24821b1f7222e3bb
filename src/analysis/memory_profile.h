/* What each call site allocated, and how much of that was never freed, from the events of the system kmem. */
#pragma once

#include "read/narrow.h"

struct memory_usage {
    uint64_t blocks;
    uint64_t bytes;
    uint64_t leaked_blocks;
    uint64_t leaked_bytes;
};

/* A site is a place in a function or a module, so all processes that run that code share it. */
struct memory_site {
    struct location location; /* in the first process that allocated there */
    struct memory_usage usage;
};

struct memory_profile {
    struct trace *trace;
    ARRAY(struct memory_site) sites; /* in order of their first allocation */
    struct memory_usage total;
    bool knows_frees; /* if frees were not recorded, the leaks mean nothing */
    struct mark allocated_mark;
    struct mark leaked_mark;
};

/* Fails with -ENODATA if the trace lacks the event kmem:kmalloc. There is then nothing to deinit. */
int memory_profile_init(struct memory_profile *profile, struct trace *trace, struct narrowing *narrowing,
                        progress_callback *progress, struct error *error);
void memory_profile_deinit(struct memory_profile *profile);
