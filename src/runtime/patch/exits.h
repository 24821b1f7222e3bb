/*
 * Decides which exits are patched. A function's exits are *covered* if each has a hook or leads to a function
 * whose exits are covered. Its calls then need no stub. For use under the runtime's lock.
 */
#pragma once

#include "runtime/patch/area.h"

/*
 * Sets each site's `needs_exits`, and makes the exits of those sites wanted. Exits are needed by a function
 * whose calls get frames, and by those that it leads to. `is_stopped` says that any window can get its jump.
 */
void exits_choose(struct patch_area *area, bool is_stopped);
/*
 * Gives up the exits that are no longer needed, unless an open call may still reach them. Those *linger*. The
 * entries must be switched, and the wanted exits patched.
 */
void exits_release(struct patch_area *area);
/* Around a release in every area, these narrow `lingering_calls` to the calls that are still open. */
void exits_begin_review(void);
void exits_end_review(void);
/* Gives up all of the area's exits. */
void exits_give_up(struct patch_area *area);
/* Tells the hooks which functions are covered. Call it once the wanted exits are patched, and before others
 * go. */
void exits_settle(struct patch_area *area);
