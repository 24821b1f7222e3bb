#include "points.h"

extern struct injection_point __start_ftrail_injection_points[] __attribute__((visibility("hidden")));
extern struct injection_point __stop_ftrail_injection_points[] __attribute__((visibility("hidden")));

struct injection_point *ftrail_list_injection_points(size_t *count)
{
    *count = (size_t)(__stop_ftrail_injection_points - __start_ftrail_injection_points);
    return __start_ftrail_injection_points;
}
