#pragma once

#undef TRACE_SYSTEM
#define TRACE_SYSTEM host
#include <ftrail.h>

// clang-format off
DECLARE_TRACE(host_step, TP_PROTO(long *total, int amount), TP_ARGS(total, amount));

/* A plugin may be built with another type. */
#ifndef NUMBER_TYPE
#define NUMBER_TYPE int
#endif
TRACE_EVENT(host_number,
    TP_PROTO(NUMBER_TYPE number),
    TP_ARGS(number),
    TP_STRUCT__entry(__field(NUMBER_TYPE, number)),
    TP_fast_assign(__entry->number = number;),
    TP_printk("number=%ld", (long)__entry->number));
// clang-format on
