/* The functions and spans whose slow calls cost the most. */
#pragma once

#include "analysis/profile.h"
#include "analysis/why/tail.h"

struct why_candidate {
    const struct profile_row *row;
    struct tail tail; /* in ticks */
    bool only_waits;  /* even its other calls mostly sleep, as when a server is idle */
};

struct why_candidates {
    struct profile profile;
    ARRAY(struct why_candidate) all; /* the most extra time first */
};

void why_candidates_init(struct why_candidates *candidates, struct trace *trace, struct narrowing *narrowing,
                         progress_callback *progress);
void why_candidates_deinit(struct why_candidates *candidates);
