/* The build makes this list from the system's own headers, with scripts/system_call_names.sh. */
#pragma once

#include <stddef.h>

/* By number, as the kernel names them: "sys_read". A number without a call has NULL. */
extern const char *const system_call_names[];
extern const size_t system_call_name_count;
