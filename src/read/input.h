/* Opens any input as a trace: a .trail file, a trace.dat or ftrace's text, each perhaps under gzip. */
#pragma once

#include "read/trace.h"

/* "-" is standard input. */
int input_open(struct trace *trace, const char *path, struct error *error);
