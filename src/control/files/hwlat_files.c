/* The files under hwlat_detector/. */
#include "collect/hwlat/hwlat.h"
#include "control/files/handlers.h"

#include <errno.h>

#define HIGHEST_PRIORITY 99

static struct hwlat_settings *settings_of(const struct file_request *request)
{
    return &request->control->settings->hwlat;
}

int read_hwlat_time(const struct file_request *request)
{
    return print_number(request, request->place.file->variant ? settings_of(request)->window_us
                                                              : settings_of(request)->width_us);
}

int write_hwlat_time(const struct file_request *request)
{
    uint64_t us;
    struct hwlat_settings settings = *settings_of(request);
    if (take_number(request, UINT32_MAX, "a whole number of microseconds, below 2^32", &us) < 0)
        return -EINVAL;
    *(request->place.file->variant ? &settings.window_us : &settings.width_us) = (uint32_t)us;
    /* Flags may come in any order, so control_check() checks them together afterwards. */
    if (!request->control->from_flags && hwlat_check_times(&settings, request->error) < 0)
        return -EINVAL;
    *settings_of(request) = settings;
    return 0;
}

int read_hwlat_mode(const struct file_request *request)
{
    return print_choice(request, hwlat_mode_name, HWLAT_MODE_COUNT, settings_of(request)->mode);
}

int write_hwlat_mode(const struct file_request *request)
{
    return take_choice(request, "mode", hwlat_mode_name, HWLAT_MODE_COUNT, &settings_of(request)->mode);
}

int read_hwlat_method(const struct file_request *request)
{
    return print_choice(request, hwlat_method_name, HWLAT_METHOD_COUNT, settings_of(request)->method);
}

int write_hwlat_method(const struct file_request *request)
{
    return take_choice(request, "method", hwlat_method_name, HWLAT_METHOD_COUNT,
                       &settings_of(request)->method);
}

int read_hwlat_cpumask(const struct file_request *request)
{
    return print_cpumask(request, settings_of(request)->cpus);
}

int write_hwlat_cpumask(const struct file_request *request)
{
    struct hwlat_settings settings = *settings_of(request);
    int result = take_cpumask(request, BUFFER_MAX_CPUS, settings.cpus);
    if (result == 0 && (result = hwlat_check_threads(&settings, request->error)) == 0)
        *settings_of(request) = settings;
    return result;
}

int read_hwlat_priority(const struct file_request *request)
{
    return print_number(request, settings_of(request)->priority);
}

int write_hwlat_priority(const struct file_request *request)
{
    struct hwlat_settings settings = *settings_of(request);
    int result = take_number(request, HIGHEST_PRIORITY, "a real-time priority up to 99, or 0 for none",
                             &settings.priority);
    if (result == 0 && (!settings.priority || (result = hwlat_check_threads(&settings, request->error)) == 0))
        *settings_of(request) = settings;
    return result;
}
