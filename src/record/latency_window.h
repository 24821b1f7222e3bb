/* The records of a latency tracer's worst delay. They may lie in either bank, since a shorter one can end
 * within it. */
#pragma once

#include "record/history.h"

/*
 * Each ring of each bank is a stream. For lockhold, only the holder's records are visited. Returns whether
 * the delay's first record was among them.
 */
bool longest_window_visit(const struct live_instance *instance, const struct longest *longest,
                          piece_visitor *visit, void *context);
