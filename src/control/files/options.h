/* The words of trace_options. */
#pragma once

#include "base/error.h"

/* Applies words such as "funcgraph-proc" and "nofuncgraph-cpu", apart by blanks or commas: all or none. */
int options_apply(uint32_t *options, const char *words, struct error *error);

/* NULL after the last. */
const char *option_name(size_t index);
