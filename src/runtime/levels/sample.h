/* Learns how long functions take, and which call which, from the newest of the process's own records. */
#pragma once

#include "base/base.h"

struct sample_size {
    uint32_t calls;
    uint32_t timed_calls;
};

/* Under the runtime's lock, after steps_prepare(). Replaces the last sample in each function's facts. */
struct sample_size sample_take(void);
