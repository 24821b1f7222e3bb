/*
 * Decides which exits are patched. A function's exits are *covered* if each has a hook or leads to a function
 * whose exits are covered. Its calls then need no stub. For use under the runtime's lock.
 */
#pragma once

#include "runtime/patch/area.h"

/*
 * Sets each site's `needs_exits`, and each exit's `is_wanted`. Exits are needed by a function whose calls get
 * frames, or that still has an open one, and by those that it leads to. `is_stopped` says that any window can
 * get its jump. The sites' choices must be in force.
 */
void exits_choose(struct patch_area *area, bool is_stopped);
/* Gives up all of the area's exits. */
void exits_give_up(struct patch_area *area);
/* Tells the hooks which functions are covered. Call it once the wanted exits are patched, and before others
 * go. */
void exits_settle(struct patch_area *area);
