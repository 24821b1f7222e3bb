/* Without debug information, only a function's code shows which registers carry its arguments. */
#pragma once

#include "probe/code/machine_code.h"

/*
 * How many of the general argument registers the function at `address` has at least. Arguments take them in
 * order, so this counts up to the last that the code is seen to read before it has written it.
 */
unsigned argument_registers_read(const struct machine_code *code, uint64_t address);
/* Whether the function's own code is seen to use what the argument register `index` holds at its entry. */
bool argument_register_is_used(const struct machine_code *code, uint64_t start, uint64_t end, size_t index);
