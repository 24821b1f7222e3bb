/* Judges whether a stopped thread can call pthread_create(), which allocates and takes locks. */
#pragma once

#include "attach/target.h"
#include "attach/tracee.h"

struct judge;

/* Does the slow work, before any thread is stopped. */
struct judge *judge_create(const struct target *target);
void judge_destroy(struct judge *judge);

/* Why it cannot, as the end of a sentence about the thread; or NULL. */
const char *judge_objection(struct judge *judge, const struct tracee *tracee, bool is_in_unfinished_call);
