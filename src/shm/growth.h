/*
 * Shared memory is allocated before anyone may touch it, so that a full tmpfs cannot raise SIGBUS. Doing all
 * of it at once would hold up every start, so a new trail gets the first part of its shadow stacks and CPU
 * rings, and its recorder adds the rest while the program runs. Until then the rings are simply shorter.
 */
#pragma once

#include "shm/mapping.h"

/* For shadow stacks and a trace buffer that nobody uses yet. Both return 0 or -errno. */
int growth_begin_shadow_stacks(struct trail *trail, int fd, bool all_at_once);
int growth_begin_buffer(const struct trace_buffer *buffer, int fd, const struct settings *settings,
                        bool all_at_once);

enum growth {
    GROWTH_BUSY,    /* call again at once */
    GROWTH_WAITING, /* nothing needs more yet */
    GROWTH_DONE,    /* all is allocated, or shared memory is full */
};

/* Allocates a little more of what is in use, or with `unused_too`, of anything. */
enum growth growth_continue(struct trail *trail, const struct trace_buffer *buffer, bool unused_too);
