/* The words of trace_options. */
#pragma once

#include "base/error.h"

/*
 * Applies words such as "funcgraph-proc" and "nofuncgraph-cpu", which are separated by blanks or commas. If
 * one is unknown, none is applied.
 */
int options_apply(uint64_t *options, const char *words, struct error *error);

/* The words that turn the default options into these, with a space between two. The caller frees it. */
char *options_changed(uint64_t options);

/* The name of each option by its index, and NULL after the last. */
const char *option_name(size_t index);
