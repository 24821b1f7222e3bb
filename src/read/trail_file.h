/* A .trail file as the source of a trace. Its records stay on disk until they are replayed. */
#pragma once

#include "read/trace.h"

/* Takes over `fd`, also when it fails. */
int trace_open_fd(struct trace *trace, int fd, const char *name, struct error *error);
