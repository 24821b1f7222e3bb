/* The event that a probe defines. */
#pragma once

#include "event/format_builder.h"
#include "event/probe_definition.h"

/* Its fields are the function, for a return the caller, the bits of the arguments that faulted, and those. */
bool probe_format(const struct probe_definition *definition, struct format_buffer *buffer,
                  struct event_format *format);

static inline size_t probe_faults_field(const struct probe_definition *definition)
{
    return 1 + definition->is_return;
}
