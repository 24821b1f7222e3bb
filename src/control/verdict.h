/* After a recording: says why its trace may hold less than the user expects. */
#pragma once

#include "attach/launch.h"
#include "read/caveats.h"

#define NO_TRACEABLE_FUNCTION "no traceable function; build it with -fpatchable-function-entry=5"

void verdict_of_recording(struct trail *trail, const struct settings *settings, const struct launch *launch,
                          caveat_callback *say);
