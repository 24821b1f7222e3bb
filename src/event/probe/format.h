/* Builds the format of the event that a probe defines. */
#pragma once

#include "event/format_builder.h"
#include "event/probe/definition.h"

#define PROBE_FAULTS_FIELD "__probe_faults"
/* The type of a field that only keeps the place of a value that cannot be fetched. */
#define UNKNOWN_FIELD_TYPE "unknown"

/*
 * The fields are, in order: the function's address, the return address if it probes a return, a mask of the
 * arguments whose fetch faulted, and the arguments. Returns -EINVAL if they do not fit in a format.
 */
int probe_format(const struct probe_definition *definition, struct format_buffer *buffer,
                 struct event_format *format);

/*
 * The format of a record that holds only a list's values, from FTRAIL_COMMON_BYTES on. It prints as "a=1,
 * b=2", or with the outermost names left out.
 */
int fetches_format(const struct fetch *fetches, size_t count, bool with_names, struct format_buffer *buffer,
                   struct event_format *format);

/* The same for an event with the names and flags of `name`. It prints as "a=1 b=2", and may have no field at
 * all. */
int fetches_format_event(const struct event_format *name, const struct fetch *fetches, size_t count,
                         struct format_buffer *buffer, struct event_format *format);

static inline size_t probe_faults_field(const struct probe_definition *definition)
{
    return 1 + definition->is_return;
}

/*
 * The mask that says whether the field's fetch has faulted, or NULL. Its bit is `field - mask - 1`. A span
 * has a mask for each end that is a probe, and the second has a prefix.
 */
const struct catalog_field *field_faults_mask(const struct event_format *format,
                                              const struct catalog_field *field);
