/* Writes a hist trigger as the file `trigger` lists it. Parsing that text gives the same trigger again. */
#pragma once

#include "event/hist/definition.h"

/* The caller frees each result. */
char *hist_normal_form(const struct hist_definition *definition);
/*
 * The parts that say what a table holds and what a hit does: all but the size, the clock and nohitcount. Two
 * triggers with the same identity and filter are the same trigger.
 */
char *hist_identity(const struct hist_definition *definition);

/* One term as it is written. */
char *hist_term_text(const struct hist_definition *definition, size_t term);
/* What a table's rows call the term: a name without its $ and its modifier, or else the whole expression. */
char *hist_term_label(const struct hist_definition *definition, size_t term);
