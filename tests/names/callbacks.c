/* Prints a function's address: with -DBY_PRINTK from trace_printk(), and else from an event. */
#define TRACE_SYSTEM loop
#include "program.h"

#include <ftrail.h>
#include <unistd.h>

#ifdef BY_PRINTK
#define trace_loop_call(function) trace_printk("to=%pS from=%ps\n", function, (void *)getpid)
#else
// clang-format off
TRACE_EVENT(loop_call,
    TP_PROTO(void *function),
    TP_ARGS(function),
    TP_STRUCT__entry(__field(void *, function) __field(void *, origin)),
    TP_fast_assign(__entry->function = function; __entry->origin = (void *)getpid;),
    TP_printk("to=%pS from=%ps", __entry->function, __entry->origin));
// clang-format on
#endif

static LEAF(on_timer)

    int main(int count, char **arguments)
{
    (void)arguments;
    if (count > 1) {
        dprintf(1, "ready %d\n", getpid());
        while (access("go", F_OK) != 0)
            usleep(1000);
    }
    trace_loop_call((void *)on_timer);
    return 0;
}
