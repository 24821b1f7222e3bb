/* The benchmark's event for LTTng-UST, which reads this header several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng_events.h"

#if !defined(LTTNG_EVENTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define LTTNG_EVENTS_H

#include <lttng/tracepoint.h>

// clang-format off
LTTNG_UST_TRACEPOINT_EVENT(bench, pair,
    LTTNG_UST_TP_ARGS(int, first, int, second),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int, first, first) lttng_ust_field_integer(int, second, second)))
// clang-format on

#endif

#include <lttng/tracepoint-event.h>
