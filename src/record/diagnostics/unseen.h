/* After a recording: names the code that ran untraced, if there was much of it, and the flags that add it. */
#pragma once

#include "collect/perf/sampler.h"
#include "read/caveats.h"
#include "shm/settings.h"

/* False if the user has narrowed the trace to some functions, and so expects the rest to be missing. */
bool unseen_matters(const struct settings *settings);

struct unseen_evidence {
    const struct symbols *symbols;
    const struct settings *settings;
    const struct sampler *sampler;
    uint64_t cpu_ns;
    uint64_t calls; /* with those that were lost */
};

/* Each returns whether it has said anything. */
bool unseen_say(const struct unseen_evidence *evidence, caveat_callback *say);
/* For a recording in which nothing was traceable: the programs that were passed over. */
bool unseen_say_programs(const struct symbols *symbols, caveat_callback *say);
