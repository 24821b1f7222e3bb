#include "views/call_flags.h"

char *flags_for_call(struct trace *trace, struct time_range range, uint32_t first_tid, uint32_t tid)
{
    struct timestamp_text from = timestamp_text(trace, range.from);
    struct timestamp_text to = timestamp_text(trace, range.to);
    /* What holds up a span between two threads may be on any. */
    return first_tid == tid ? string_format("--thread %u --from %s --to %s", tid, from.text, to.text)
                            : string_format("--from %s --to %s", from.text, to.text);
}
