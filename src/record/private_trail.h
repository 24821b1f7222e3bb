/* A live trail that exists only for one run of a command such as "record" or "stat". */
#pragma once

#include "control/control.h"

/* Makes the trail from `draft`. It is named after `purpose` and this process's id, as in "record-4242". */
int private_trail_create(struct control *draft, struct live_trail *live, const char *purpose,
                         enum trail_use use, struct error *error);

/* Stops the collectors of `instance` and closes it, unless it is NULL. Then removes the trail and closes
 * that. */
void private_trail_destroy(struct live_trail *live, struct live_instance *instance);
