/*
 * What attaching could do to a program that calls mlockall(). The runtime keeps its own mappings out of that
 * call (runtime/interpose/memory_lock.c). But attaching starts threads through libc, whose stacks and heaps
 * stay with the program, and count against its RLIMIT_MEMLOCK.
 */
#pragma once

#include "attach/target.h"

/* Fails if attaching could make a later mlockall() fail, or make it lock the trail. */
int locked_memory_check(const struct target *target, struct error *error);

/* Whether the process may lock only so much, and the attach has not been forced. */
bool locked_memory_is_scarce(const struct target *target);

/* Fills `error` for a process whose new mappings are locked, and returns a negative errno. */
int locked_memory_explain_future(const struct target *target, struct error *error);
