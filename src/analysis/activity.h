/* What a live instance's programs are doing now. It follows the rings, and takes nothing from other readers.
 */
#pragma once

#include "shm/live_instance.h"
#include "views/tables/table.h"

struct activity;

struct activity *activity_create(struct live_trail *live, unsigned index);
void activity_destroy(struct activity *activity);

/* Reads what has come, for a few milliseconds at most. Returns whether more is waiting; -ENOENT if the trail
 * is gone. */
int activity_poll(struct activity *activity);

struct activity_summary {
    uint32_t tracer;
    bool is_on;
    uint64_t lost;
    uint64_t records;
    unsigned reasons; /* why some figures are not exact */
};

/* Rates since the last call. The tables are to be empty. */
struct activity_summary activity_take(struct activity *activity, struct table *functions,
                                      struct table *events);
/* Those of the functions in the last tables. */
const struct symbols *activity_symbols(const struct activity *activity);
