#include "program.h"

#include <ftrail.h>

LEAF(in_library)

static __attribute__((constructor)) UNTRACED void begin(void)
{
    in_library();
    trace_mark(loaded, "early %d", 1);
}
