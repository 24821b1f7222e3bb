/* Explains why a filter fits none of the events that it was given for. */
#pragma once

#include "base/error.h"
#include "event/filter/filter.h"
#include "read/symbols.h"

/* A zeroed struct has no failure yet. */
struct filter_refusal {
    const struct event_format *blamed;
    struct filter_failure failure;
    bool is_of_several;
};

/* Takes the failure for one more event. `format` is NULL if only the syntax was checked. */
void filter_refusal_add(struct filter_refusal *refusal, const struct event_format *format,
                        struct filter_failure failure);
/* Fills `error` with the kernel's message, and returns the kernel's errno, negated. */
int filter_refusal_word(const struct filter_refusal *refusal, struct span pattern, struct span filter,
                        struct error *error);

/*
 * Refuses a filter with a FIELD.function that names none of the known functions. A name that comes with its
 * module passes, since that may not be known yet.
 */
int filter_check_functions(const struct symbols *symbols, struct span filter, struct error *error);
