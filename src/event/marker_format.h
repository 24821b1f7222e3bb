/* A marker's fields come from its printf format: one for each argument, in order. */
#pragma once

#include "event/format_builder.h"

/* Adds the fields and the print format. Fails the builder unless the arguments have the right `kinds`. */
void marker_describe(struct format_builder *builder, const char *format, uint64_t kinds);
