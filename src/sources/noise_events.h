/* The events of the system osnoise: the gaps that the operating system explains. */
#pragma once

#include "select/event_sites.h"

#define NOISE_SYSTEM "osnoise"

enum noise_event {
    NOISE_IRQ,
    NOISE_THREAD,
    NOISE_EVENTS,
};

struct noise_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t start; /* both in nanoseconds */
    uint64_t duration;
    uint32_t inner;
    uint32_t stopped; /* NOISE_THREAD alone has it */
};

/* The format lies in `buffer`. */
struct event_format noise_format(enum noise_event event, struct format_buffer *buffer);
