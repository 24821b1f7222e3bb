/* After a recording: says why its trace may hold less than the user expects. */
#pragma once

#include "read/caveats.h"
#include "record/session.h"
#include "shm/live_instance.h"

#define NO_TRACEABLE_FUNCTION "no traceable function; build it with " PATCH_SITE_FLAG

struct diagnostics_output {
    caveat_callback *say;
    void (*say_error)(const struct error *error);
};

/* For "ftrail record" and for "ftrail stat". */
void diagnostics_of_recording(const struct session *session, struct diagnostics_output output);
void diagnostics_of_counting(const struct session *session, struct diagnostics_output output);

/* The catalog's notes, in which the runtime says what code it left untraced. */
size_t diagnostics_count_notes(struct live_trail *live);
void diagnostics_say_notes(struct live_trail *live, size_t first, caveat_callback *say);
