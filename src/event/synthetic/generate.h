/* Generates a synthetic event, for a trigger's action. It never allocates, and is safe in a signal handler.
 */
#pragma once

#include "event/dispatch.h"

/* How many generated events may lead to each other. One more is counted as a lost record. */
#define SYNTHETIC_MAX_NESTING 4

struct synthetic_value {
    uint64_t number; /* it is cut to the field's size */
    /*
     * A string ends with these bytes, or at a NUL among them. A stack has 64-bit addresses, the innermost
     * first, and ends likewise or at a zero. They must stay valid until synthetic_generate() returns.
     */
    struct span bytes;
};

/* Gives the value of a field, by its index in the definition. */
typedef struct synthetic_value synthetic_source(const void *context, size_t field);

struct synthetic_values {
    synthetic_source *source;
    const void *context;
};

/*
 * Sends the event with this key through the dispatcher, as an event of the thread that `firing` is about.
 * Nothing happens if nobody listens to it, or if it is no longer defined.
 */
void synthetic_generate(const struct firing *firing, uint64_t key, synthetic_source *source,
                        const void *context);

/*
 * For the `generate` of a struct firing_ops: fills in a record, which has synthetic_most_bytes(), and returns
 * its size.
 */
size_t synthetic_fill(const struct event_format *format, const struct synthetic_values *values,
                      uint8_t *record);
