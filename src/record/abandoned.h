/* Deals with the live trails that killed recorders have left in shared memory. */
#pragma once

#include "read/caveats.h"

/*
 * Names each of them. Those that are old, and that no process has open or mapped, are saved in the user's
 * state directory and removed. It starts on no further one after a second.
 */
void abandoned_trails_sweep(caveat_callback *say);
