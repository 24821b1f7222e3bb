/* Deals with the live trails that killed recorders have left in shared memory. */
#pragma once

#include "read/caveats.h"

/*
 * Tells the user of each such trail. Those that are old, and that no process has open or mapped, are saved in
 * the user's state directory and removed. After a second, no further trail is moved.
 */
void abandoned_trails_sweep(caveat_callback *say);
