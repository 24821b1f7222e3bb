/* Checks a new hist trigger against its event, the other triggers and the synthetic events. */
#pragma once

#include "control/control.h"
#include "event/hist/program.h"

/* One hist command that is being written. */
struct hist_request {
    struct control *control;
    struct span pattern;
    struct span text; /* as the user wrote it, without the filter */
    const char *filter;
    struct error *error;
    struct hist_definition definition; /* of `text` */
};

/* Fills the request's error, with a caret at `at` in its text, and returns -code. `advice` may be empty. */
int hist_request_refuse(const struct hist_request *request, int code, const char *at, const char *reason,
                        const char *advice);

struct hist_findings {
    uint64_t wide_cells;
    bool fits_named_table;
    /*
     * After a failure that a trigger on another event could cure: the field that it would have to keep, and
     * the slot of a trigger that is on that event already. Otherwise the name is empty.
     */
    struct span unkept_field;
    unsigned keeper_model;
};

/* `named` is the slot of a trigger whose table this one is to share, or negative. */
int hist_check(const struct hist_request *request, int named, struct hist_findings *findings);
