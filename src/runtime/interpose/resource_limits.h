/* Keeps the runtime from using up the program's limits on memory. shm/limit_padding.h has the design. */
#pragma once

#include "shm/limit_padding.h"

struct limit_padding runtime_padding(void);

/* What the runtime has mapped now, its own file included. */
struct footprint runtime_footprint(void);

/* From now on, the limits are padded, those that the program sets too. Call it again when the footprint grew.
 */
void runtime_pad_limits(struct footprint footprint);

/* Gives the process its own limits for good, for when it may pass them on unseen. */
void runtime_stop_padding(void);
