/* The records of a latency tracer's worst delay. They may lie in either trace buffer, since a shorter one can
 * end within it. */
#pragma once

#include "capture/history.h"

/*
 * Each ring of each trace buffer is a stream. For lockhold, only the holder's records are visited. Returns
 * whether the delay's first record was among them.
 */
bool latency_window_visit(const struct live_instance *instance, const struct max_latency *max_latency,
                          piece_visitor *visit, void *context);
