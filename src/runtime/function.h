/* The function tracer: one record for each call, with its caller. */
#pragma once

#include "runtime/site.h"

uintptr_t function_enter(const struct site *site, const uintptr_t *return_slot);
