/* Carries a ring's records over to a ring of another size. */
#pragma once

#include "ring/ring_reader.h"

/*
 * Each unread sub-buffer of `from` that fits becomes a sub-buffer of `to`, which must be empty and have no
 * writers yet. The counts of records carry over, so that losses stay exact. `piece` is scratch space.
 */
void ring_copy(const struct ring *from, const struct ring *to, struct ring_piece *piece);
