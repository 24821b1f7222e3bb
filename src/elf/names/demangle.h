/* Demangles C++ and Rust symbols, without parameters or hash. This can use 200 KB of the caller's stack. */
#pragma once

#include "base/span.h"

/* libiberty refuses a longer symbol, unless it is promised enough stack. */
#define ORDINARY_SYMBOL_BYTES 1024

/*
 * Returns the text's length, and writes no NUL. Returns `room` if the text does not fit, and 0 if the symbol
 * cannot be demangled.
 */
size_t demangle(struct span symbol, char *text, size_t room);

/*
 * The same for C++, with "<...>" for every list of template arguments. It succeeds where the whole name
 * cannot be printed: libiberty gives up at about a thousand arguments.
 */
size_t demangle_outline(struct span symbol, char *text, size_t room);
