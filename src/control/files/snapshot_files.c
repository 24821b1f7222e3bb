/* The files snapshot and tracing_max_latency. */
#include "control/files/handlers.h"

#include <errno.h>

static int refuse_if_taken(const struct file_request *request)
{
    const struct settings *settings = request->control->settings;
    if (tracer_has(settings->tracer, TRAIT_KEEPS_MAX_LATENCY))
        return FAIL(request->error, EBUSY, "the tracer %s has the snapshot buffer; read 'trace'",
                    tracer_of(settings)->name);
    return 0;
}

int read_snapshot(const struct file_request *request)
{
    if (refuse_if_taken(request) < 0)
        return -EBUSY;
    struct live_instance *instance = request->control->instance;
    bool is_allocated = live_instance_view(instance, true);
    int result = is_allocated ? print_trace(request, false) : -ENODATA;
    if (result != -ENODATA)
        return result;
    fprintf(request->out,
            "# tracer: %s\n#\n#\n# * Snapshot is %s *\n#\n# Snapshot commands:\n"
            "# echo 0 > snapshot : frees the snapshot buffer, unless a trigger needs it\n"
            "# echo 1 > snapshot : allocates it if need be, and swaps it with the main buffer\n"
            "# echo 2 > snapshot : empties it, as any other number does\n",
            tracer_of(&instance->settings)->name, is_allocated ? "allocated" : "freed");
    return 0;
}

int write_snapshot(const struct file_request *request)
{
    struct control *control = request->control;
    struct settings *settings = control->settings;
    uint64_t number;
    if (take_number(request, UINT64_MAX, "0 to free, 1 to take a snapshot, or 2 to clear", &number) < 0)
        return -EINVAL;
    if (refuse_if_taken(request) < 0)
        return -EBUSY;
    if (number == 1 && !settings->spare_buffers)
        settings->spare_buffers = 1;
    if (number == 0 && !settings_take_snapshots(settings))
        settings->spare_buffers = 0;
    control->effects.takes_snapshot = number == 1;
    control->effects.clears_snapshot = number != 1;
    return 0;
}

int read_max_latency(const struct file_request *request)
{
    return print_number(request, LOAD(request->control->instance->head->max_latency_ns) / NS_PER_US);
}

int write_max_latency(const struct file_request *request)
{
    uint64_t us;
    if (take_number(request, (UINT64_MAX >> 8) / NS_PER_US, "a whole number of microseconds", &us) < 0)
        return -EINVAL;
    control_set_latency(request->control, us * NS_PER_US);
    return 0;
}
