/* Builds the format of the event that a probe defines. */
#pragma once

#include "event/format_builder.h"
#include "event/probe/definition.h"

/*
 * The fields are, in order: the function's address, the return address if it probes a return, a mask of the
 * arguments whose fetch faulted, and the arguments. Returns -EINVAL if they do not fit in a format.
 */
int probe_format(const struct probe_definition *definition, struct format_buffer *buffer,
                 struct event_format *format);

static inline size_t probe_faults_field(const struct probe_definition *definition)
{
    return 1 + definition->is_return;
}
