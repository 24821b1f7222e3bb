/* Looks up every name and line that any view of a trace could show, so that they can be saved in it. */
#pragma once

#include "read/narrow.h"

/* The trace must be set to show lines. Afterwards its places have all that was found. */
int look_up_shown_code(struct trace *trace, progress_callback *progress, struct error *error);
