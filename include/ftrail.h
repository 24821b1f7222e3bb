/*
 * ftrail: Linux ftrace for ordinary programs. For C11 and C++17, with GCC or Clang.
 *
 *   DECLARE_TRACE   a hook for the program's own probes               (ftrail/tracepoint.h)
 *   TRACE_EVENT     a tracepoint that is also recorded, with fields   (ftrail/event.h)
 *   trace_mark()    an event in one line, and trace_printk()          (ftrail/marker.h)
 *   tracing_off()   stops the recording from inside the program       (ftrail/switches.h)
 *
 * With -DFTRAIL_DISABLE all of them are still type-checked, but do nothing and need no library.
 */
#ifndef FTRAIL_H
#define FTRAIL_H

#include <ftrail/event.h>
#include <ftrail/marker.h>
#include <ftrail/switches.h>
#include <ftrail/tracepoint.h>

#endif
