/* After a recording: says why its trace may hold less than the user expects. */
#pragma once

#include "attach/launch.h"
#include "read/caveats.h"
#include "trail/live_instance.h"

#define NO_TRACEABLE_FUNCTION "no traceable function; build it with -fpatchable-function-entry=5"

struct verdict_voice {
    caveat_callback *say;
    void (*say_error)(const struct error *error);
};

void verdict_of_recording(const struct live_instance *instance, const struct launch *launch,
                          struct verdict_voice voice);
void verdict_of_counting(const struct live_instance *instance, const struct launch *launch,
                         struct verdict_voice voice);
