/*
 * Pairs an exit with its entry. Whoever meets calls as separate entries and exits keeps an array of the open
 * calls, outermost first, and asks here what an exit does to it. The reader, the importer of the kernel's
 * logs and the collector of the kernel's graph all do, and differ only in what they know about an exit.
 *
 * An exit ends the innermost open call that agrees with all that is known about it. The calls inside that one
 * have lost their exits. If no call agrees, the exit has lost its entry.
 */
#pragma once

#include "base/base.h"

struct call_entry {
    uint64_t time;
    uint32_t function;
    uint32_t depth;
};

/* A view of an array whose items each start with a struct call_entry. */
struct open_calls {
    const void *items;
    size_t count;
    size_t item_size;
};

#define OPEN_CALLS(array) ((struct open_calls){(array).items, (array).count, sizeof *(array).items})

/* What an exit says about its entry. Only the members of `entry` that have their flag set count. */
struct exit_clues {
    struct call_entry entry;
    bool has_time;
    bool has_function;
    bool has_depth;
};

struct pairing {
    bool has_entry; /* if so, the exit ends the call at index `outer` */
    size_t outer;   /* how many calls stay open. Any others have lost their exits */
};

static inline const struct call_entry *open_call_at(struct open_calls open, size_t index)
{
    return (const struct call_entry *)((const char *)open.items + index * open.item_size);
}

/* How many of the open calls can still be open around a call at `depth`. The others have lost their exits. */
static inline size_t open_calls_around(struct open_calls open, uint32_t depth)
{
    size_t outer = open.count;
    while (outer && open_call_at(open, outer - 1)->depth >= depth)
        outer--;
    return outer;
}

static inline struct pairing pair_exit(struct open_calls open, struct exit_clues exit)
{
    for (size_t index = open.count; index-- > 0;) {
        const struct call_entry *call = open_call_at(open, index);
        /* The calls further out began earlier still. */
        if (exit.has_time && call->time < exit.entry.time)
            break;
        if ((!exit.has_time || call->time == exit.entry.time) &&
            (!exit.has_function || call->function == exit.entry.function) &&
            (!exit.has_depth || call->depth == exit.entry.depth))
            return (struct pairing){true, index};
    }
    return (struct pairing){false, exit.has_depth ? open_calls_around(open, exit.entry.depth) : open.count};
}
