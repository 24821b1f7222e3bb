/* What a trace lacks, in sentences for the user. */
#pragma once

#include "read/trace.h"

typedef void caveat_callback(const char *sentence);

/* Says what the runtime left untraced. */
void caveats_of_recording(const struct symbols *symbols, const uint64_t loss_counters[LOSS_COUNTER_ROOM],
                          caveat_callback *say);
/* Says the same, and how the file is cut or damaged. Call it after the replay, which finds most damage. */
void caveats_of_trace(const struct trace *trace, caveat_callback *say);
/* The two parts of that. The second returns NULL for a file that is whole, and the caller frees it. */
void caveats_of_content(const struct trace *trace, caveat_callback *say);
char *caveat_of_file(const struct trace *trace);

/* Says "BEFORE, such as that of NAME, AFTER", unless `function` is 0. */
void caveat_say_of_function(const struct symbols *symbols, uint32_t function, const char *before,
                            const char *after, caveat_callback *say);

/* The names of a probe's fields that may be stale, separated by commas. NULL if there are none. The caller
 * frees it. */
char *probe_stale_fields(const struct event_format *format);
