/* Strict parsers for what users type. Each takes the whole text or fails. */
#pragma once

#include "base/base.h"

#include <sched.h>

/* Each answers whether the whole text has that form, and if so gives its value. */

bool parse_u64(const char *text, uint64_t *value);
/* A decimal such as "1.5", multiplied by `scale` (a power of ten). */
bool parse_scaled(const char *text, uint64_t scale, uint64_t *value);
/* A decimal with the unit ns, us, ms or s. */
bool parse_duration(const char *text, uint64_t *ns);
/* The kernel's list format, "0-3,8". Adds to `cpus`. */
bool parse_cpu_list(const char *text, cpu_set_t *cpus);
