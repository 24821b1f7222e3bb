/* A marker's fields come from its printf format: one for each argument, in order. */
#pragma once

#include "event/format_builder.h"

/*
 * Adds the fields and the print format. `kinds` has the ftrail_kind of each of the marker's arguments, in
 * FTRAIL_KIND_BITS each. The builder fails if those do not suit the conversions.
 */
void marker_describe(struct format_builder *builder, const char *format, uint64_t kinds);
