/* The handlers onmatch, onmax and onchange, and what they do. */
#pragma once

#include "event/dispatch.h"
#include "event/hist/program.h"

/* An event that a table has counted. */
struct hist_hit {
    const struct hist_program *program;
    struct firing *firing;
    const struct hist_value *values; /* of the program's steps */
    uint64_t *bank;
    uint64_t *entry;
};

/* The value of one of the trigger's cells, cut to the room that the table has for it. */
static inline struct hist_value hist_hit_cell(const struct hist_hit *hit, size_t cell)
{
    return hist_value_within(hit->values[hit->program->cells[cell]],
                             hist_room_of_cell(hit->program->layout.wide_cells, cell));
}

static inline struct hist_value hist_thread_name(const struct firing *firing)
{
    return hist_text_value((struct span){firing->cause.common.comm, THREAD_NAME_BYTES});
}

void hist_run_actions(const struct hist_hit *hit);
