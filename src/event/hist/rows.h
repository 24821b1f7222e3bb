/* Decodes a saved table (saved.h) into sorted rows. It trusts none of the bytes. */
#pragma once

#include "base/memory.h"
#include "event/hist/definition.h"
#include "event/hist/saved.h"
#include "event/hist/value.h"

enum hist_naming {
    NAMING_SYMBOL,
    NAMING_SYMBOL_AND_OFFSET,
    NAMING_FRAME,           /* of a return address, with its offset */
    NAMING_INNERMOST_FRAME, /* the same, but NULL for a function that TRACE_EVENT has made */
};

/* Names an address in a process's image. The name is safe to print, and lasts until the next call. */
struct hist_namer {
    const char *(*name)(struct hist_namer *namer, uint32_t image, uint64_t address, enum hist_naming naming);
};

struct hist_cell {
    struct hist_value value;
    struct span name; /* of a thread, a system call or an enumerator; else empty */
};

/* All texts point into the saved bytes, and are not safe to print. */
struct hist_rows {
    struct saved_hist head;
    struct span subject;
    struct span trigger;
    struct span filter;
    struct hist_definition definition;
    ARRAY(struct hist_cell *) rows; /* each has its cells in the order of saved.h */
    struct hist_cell *snapshots;    /* the cells that follow the rows */
    struct hist_cell *cells;
};

/*
 * `bytes` must be aligned, and must outlast `rows`. Returns -EBADMSG if they are malformed, and there is then
 * nothing to release.
 */
int hist_rows_init(struct hist_rows *rows, const void *bytes, size_t size);
void hist_rows_deinit(struct hist_rows *rows);

/*
 * Puts the rows in the trigger's order. Before that, it adds up those whose keys are the same code in several
 * processes, each of which has it at another address.
 */
void hist_rows_sort(struct hist_rows *rows, struct hist_namer *namer);

/* How many cells each row has for this action. */
static inline size_t hist_cells_of_action(const struct hist_action *action)
{
    if (action->handler == HANDLER_ONMATCH || action->deed == DEED_SNAPSHOT)
        return 0;
    return 1 + (action->deed == DEED_SAVE ? action->parameter_count : 0);
}

static inline uint64_t hist_frame(struct hist_value stack, size_t index)
{
    return ((const uint64_t *)stack.bytes)[index];
}
