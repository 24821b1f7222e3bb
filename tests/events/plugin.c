/* Hangs a probe on its host's tracepoint, and has events of its own. */
#include "probe_events.h"

#include <sched.h>

static void add_slowly(void *data, long *total, int amount)
{
    (void)data;
    sched_yield();
    *total += amount;
}

int plugin_start(void)
{
    trace_host_number(2);
    trace_mark(plugin, "state %s", "started");
    return register_trace_host_step(add_slowly, NULL);
}

int plugin_stop(void)
{
    int result = unregister_trace_host_step(add_slowly, NULL);
    tracepoint_synchronize_unregister();
    return result;
}
