/* Keeps every thread of a CPython 3.11 out of its interpreter for a moment, with no wait and no call of
 * Python's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The start of the variable _PyRuntime, and how many bytes that must have at least. */
struct python_runtime;
size_t python_runtime_bytes(void);

/*
 * Returns whether no thread has the global interpreter lock. If so, none can take it until
 * python_gil_unbar(). It also fails before Python has been initialised, and if the variable is not laid out
 * as expected.
 */
bool python_gil_try_bar(struct python_runtime *python);
void python_gil_unbar(struct python_runtime *python);
