/* C++ and Rust symbols as text, without parameters or hash. It can take 200 KB of the caller's stack. */
#pragma once

#include "base/span.h"

/* libiberty refuses a longer symbol, unless it is promised enough stack. */
#define ORDINARY_SYMBOL_BYTES 1024

/* Returns the length, without a NUL; `room` if the text does not fit; 0 if it cannot be demangled. */
size_t demangle(struct span symbol, char *text, size_t room);

/*
 * The same for C++, with "<...>" for every list of template arguments. It succeeds where the whole name
 * cannot be printed: libiberty gives up at about a thousand arguments.
 */
size_t demangle_outline(struct span symbol, char *text, size_t room);
