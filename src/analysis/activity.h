/* Measures what the programs of a live instance are doing now. It follows the rings without consuming
 * records, so other readers miss nothing. */
#pragma once

#include "read/quality.h"
#include "read/symbols.h"
#include "shm/live_instance.h"
#include "tracers/tracer.h"

struct activity;

struct activity *activity_create(struct live_trail *live, unsigned index);
void activity_destroy(struct activity *activity);

/* Reads new records for about 20 ms at most. Returns 1 if more are waiting, 0 if none are, and -ENOENT if the
 * trail is gone. */
int activity_poll(struct activity *activity);

struct function_rate {
    uint32_t function;
    bool has_times; /* else its calls were only counted */
    uint64_t calls_per_second;
    uint64_t self_ns_per_second;
    uint64_t average_ns;
    uint64_t max_ns;
    struct mark calls_mark;
    struct mark self_mark;
    struct mark durations_mark; /* of the average and the maximum */
};

struct event_rate {
    uint32_t event;
    uint64_t per_second;
};

/* What was recorded in one interval. Functions and events are in order of id. */
struct activity_rates {
    struct symbols *symbols; /* names those ids; valid until the next activity_poll() */
    ARRAY(struct function_rate) functions;
    ARRAY(struct event_rate) events;
    const struct tracer *tracer;
    bool is_on;
    bool is_timed; /* without it, only the counts mean anything */
    uint64_t lost;
    uint64_t records;
    unsigned reasons; /* why some figures are not exact */
};

/* Gives the rates since the last call, and starts a new interval. The last activity_poll() must have
 * succeeded. */
void activity_rates_init(struct activity_rates *rates, struct activity *activity);
void activity_rates_deinit(struct activity_rates *rates);
