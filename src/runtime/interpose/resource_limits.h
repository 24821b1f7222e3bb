/* Keeps the runtime from using up the program's limits on memory. shm/limit_padding.h has the design. */
#pragma once

#include "shm/limit_padding.h"

struct limit_padding runtime_padding(void);

/* What the runtime has mapped now, its own file included. */
struct footprint runtime_footprint(void);

/*
 * Pads the limits, and from now on also those that the program sets. Call it again when the footprint has
 * grown.
 */
void runtime_pad_limits(struct footprint footprint);

/*
 * Gives the process its unpadded limits for good. This is for a process that may start a program past the
 * wrappers.
 */
void runtime_stop_padding(void);
