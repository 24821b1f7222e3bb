/*
 * The runtime's part of the tracer lockhold. It times how long each lock is held, and keeps the max latency.
 * Under another tracer, these functions do nothing.
 */
#pragma once

#include "event/builtin_events.h"

void hold_begin(uintptr_t lock, uintptr_t call_site, enum hold_step step);
void hold_end(uintptr_t lock, uintptr_t call_site, enum hold_step step);
