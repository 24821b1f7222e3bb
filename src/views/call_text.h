/* Prints a call's arguments and its result. The text is safe to print. Each function returns the new end. */
#pragma once

#include "read/call_values.h"

/* The most that either of them writes. */
#define CALL_TEXT_MAX_BYTES (8 * KB)

/* Writes `id=42, path="/x"`, or nothing. */
char *put_arguments(char *at, struct symbols *symbols, const struct call_values *values);
/* Writes `-2`, or nothing. */
char *put_typed_result(char *at, struct symbols *symbols, const struct call_values *values);
