/*
 * Finds the records of a latency tracer's worst delay. They may lie in either trace buffer, because a shorter
 * delay can end within the worst one, and swap the buffers.
 */
#pragma once

#include "capture/history.h"

/*
 * Each ring that has such records becomes a stream. For lockhold, only the records of the lock's holder are
 * visited. Returns whether the delay's first record was among them.
 */
bool latency_window_visit(const struct live_instance *instance, const struct max_latency *max_latency,
                          piece_visitor *visit, void *context);
