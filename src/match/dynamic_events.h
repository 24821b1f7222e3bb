/* The events that the settings define, as against those that programs have. */
#pragma once

#include "read/caveats.h"
#include "read/symbols.h"

/*
 * Adds the events that the top instance defines now, and hides those whose definitions have been removed. A
 * span has the fields of its two events, so one whose events are not both known is added only `with_partial`.
 */
void dynamic_events_add(struct symbols *symbols, const struct settings *top, bool with_partial);

/* Reports each end of a span that no event of the catalog matches. */
void spans_say_unmatched(const struct symbols *symbols, const struct settings *top, caveat_callback *say);
