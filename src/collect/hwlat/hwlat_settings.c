/* The defaults and the names of hwlat's settings, and the checks on them that need no thread. */
#include "collect/hwlat/hwlat.h"
#include "collect/hwlat/machine.h"

#include <errno.h>

void hwlat_defaults(struct hwlat_settings *settings)
{
    *settings = (struct hwlat_settings){
        .width_us = 500000,
        .window_us = 1000000,
        .mode = HWLAT_MODE_ROUND_ROBIN,
        .other_thresh_ns = HWLAT_DEFAULT_THRESH_NS,
        .cpus = {1},
    };
}

const char *hwlat_mode_name(uint32_t mode)
{
    static const char *const names[HWLAT_MODE_COUNT] = {"none", "round-robin", "per-cpu"};
    return names[mode % HWLAT_MODE_COUNT];
}

const char *hwlat_method_name(uint32_t method)
{
    static const char *const names[HWLAT_METHOD_COUNT] = {"auto", "counters"};
    return names[method % HWLAT_METHOD_COUNT];
}

bool hwlat_has_interrupt_detector(const struct hwlat_settings *settings)
{
    return settings->method == HWLAT_METHOD_AUTO && machine_has_interrupt_detector();
}

int hwlat_check_times(const struct hwlat_settings *settings, struct error *error)
{
    if (!settings->window_us)
        return FAIL(error, EINVAL, "the window must be at least 1 us");
    if (settings->width_us > settings->window_us)
        return FAIL(
            error, EINVAL,
            "a width of %u us is above the window of %u us; lower the width, or raise the window first",
            settings->width_us, settings->window_us);
    return 0;
}
