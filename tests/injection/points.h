/* What the runtime with injection points exports besides the usual. */
#pragma once

#include "arch/injection.h"

#include <stddef.h>

/* A name occurs several times if its code has been inlined. */
__attribute__((visibility("default"))) struct injection_point *ftrail_list_injection_points(size_t *count);
