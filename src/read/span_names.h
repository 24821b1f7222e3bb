/*
 * A recorded span is an event, but the analyses treat it as a function. So a reader makes up a module, with a
 * function for each span's name, like the one that the import of a log makes for its spans.
 */
#pragma once

#include "read/symbols.h"

/* Call it after symbols_finish(), once the catalog is whole. */
void symbols_name_spans(struct symbols *symbols);
