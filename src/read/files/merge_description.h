/* Describes a merged trace: its settings, its clock, its recordings and how they ended. */
#pragma once

#include "read/files/line_up.h"

/* Fails if the recordings cannot be shown together. */
int merge_describe(struct trace *trace, const struct merged_part *parts, size_t count, uint64_t tick,
                   struct error *error);

/* Lists the part's recordings. `streams` has the new number of each of its streams, and then of the one
 * after. */
int merge_add_recordings(struct trace *trace, const struct merged_part *part, const uint32_t *streams,
                         struct error *error);
