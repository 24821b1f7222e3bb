/* Makes up a recording, as a .trail file. */
#pragma once

#include "base/base.h"

/* Their ids and tids are 1 and up. */
#define THREADS 3
/* Some of them are not counted. */
#define RECORDS 1500

struct model_clock {
    const char *host;
    uint64_t ticks_per_us;
    int64_t to_unix_ns;
};

/* Returns the file's descriptor. */
int make_recording(struct model_clock clock, bool has_losses);
