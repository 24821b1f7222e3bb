/*
 * Works out, for the tools, what kind each key and variable of an instance's hist triggers is, and which
 * field it comes from. That takes the formats of all their events, which no single process need have.
 */
#pragma once

#include "base/memory.h"
#include "event/hist/program.h"

/* What some action puts into a field of a synthetic event. */
struct generated_field {
    struct span event;
    size_t index;
    struct hist_traits traits;
};

/* The caller sets the first three members, and zeroes the rest. */
struct hist_survey {
    const struct settings *settings;
    const char *synthetic_events;
    ARRAY(const struct event_format *) formats; /* the oldest first */

    hist_cell_traits cells[TRIGGER_LIMIT];
    ARRAY(struct generated_field) generated;
    struct hist_compilation compilation;
};

void hist_survey_deinit(struct hist_survey *survey);

/* Fills `cells`. Call it again after a trigger has been added. */
void hist_survey_run(struct hist_survey *survey);

/*
 * Compiles a trigger for each event that `subject` selects. It fails only if it fits none of them, and
 * `compilation` then has the failure. Otherwise `wide_cells` suits all that it fits.
 */
int hist_survey_compile(struct hist_survey *survey, struct span subject,
                        const struct hist_definition *definition, uint32_t id, uint64_t *wide_cells);

/* The traits of a cell, followed back through any synthetic events to the field that first had the value. */
struct hist_traits hist_survey_origin(const struct hist_survey *survey, unsigned slot, size_t cell);
