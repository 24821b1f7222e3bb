/* A field is named with underscores, as req_len, where the source and the printed event have req->len. */
#pragma once

#include "read/symbols.h"

/* The name as a probe or an argument of the trace spells it; or else a copy of `field`. The caller frees it.
 */
char *field_name_in_source(const struct symbols *symbols, const char *field);
