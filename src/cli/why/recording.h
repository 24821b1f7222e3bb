/* Records what "ftrail why" needs, in one step. */
#pragma once

#include "cli/selection.h"

struct why_recording {
    ARRAY(char *) flags;  /* the user's own, for "ftrail record" */
    const char *function; /* NULL for a span, or if the user has named none */
    const char *path;
    char **command; /* NULL with -P */
    const char *pid;
    bool has_budget;
    bool has_filter;
    bool keeps_output_clear; /* the program's standard output goes to standard error */
};

/* Returns 0 once it has saved a trail, however the program has ended. Otherwise it returns an exit status. */
int why_record(const struct why_recording *recording);
void why_recording_deinit(struct why_recording *recording);
