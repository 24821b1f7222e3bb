/*
 * The safe-point check: whether a stopped thread can call pthread_create(), which allocates and takes locks.
 */
#pragma once

#include "attach/target.h"
#include "attach/tracee.h"

struct safe_point_check;

/* This reads the symbols and unwind tables, which is slow, so call it before any thread is stopped. */
struct safe_point_check *safe_point_check_create(const struct target *target);
void safe_point_check_destroy(struct safe_point_check *check);

/*
 * Returns NULL if the thread is at a safe point. Otherwise returns the words that complete "the thread was
 * ...".
 */
const char *safe_point_hazard(struct safe_point_check *check, const struct tracee *tracee,
                              bool is_in_unfinished_call);
