/* The tracer lockhold: times how long each lock is held, and keeps the longest. Both do nothing under
 * another. */
#pragma once

#include "event/builtin_events.h"

void hold_begin(uintptr_t lock, uintptr_t call_site, enum hold_step step);
void hold_end(uintptr_t lock, uintptr_t call_site, enum hold_step step);
