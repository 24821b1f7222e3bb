/* Judges whether a stopped thread can call pthread_create(), which allocates and takes locks. */
#pragma once

#include "attach/target.h"
#include "attach/tracee.h"

struct safe_point_check;

/* Does the slow work, before any thread is stopped. */
struct safe_point_check *safe_point_check_create(const struct target *target);
void safe_point_check_destroy(struct safe_point_check *check);

/* Why it cannot, as the end of a sentence about the thread; or NULL. */
const char *safe_point_objection(struct safe_point_check *check, const struct tracee *tracee,
                                 bool is_in_unfinished_call);
