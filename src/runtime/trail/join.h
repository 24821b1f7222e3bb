/*
 * Joining a trail, and what the rest of the runtime needs to know of the trail that the process has joined.
 */
#pragma once

#include "shm/layout.h"

/* Prepares the runtime, and joins the trail that the environment names, if any. Later calls do nothing. */
void runtime_start(void);
/* Returns 0 or a negative errno. `at_start` says that none of the program's own code has run yet. */
int runtime_join(const char *name, bool at_start);
/* Joins while the process's threads are running. Its modules and its control thread are left to the caller.
 */
int runtime_join_attached(const char *path);

/* Whether the process has joined the trail at this path. */
bool runtime_is_in(const char *path);
/* For a process that has joined: whether the trail's recorder has ended. */
bool runtime_recording_is_over(void);
/* Whether the recorder has ended, or the trail has been removed. */
bool runtime_trail_is_gone(void);

/* NULL if this process has no trail. In a program that was meant to join but runs untraced, only
 * TRAIL_FRONT_BYTES of the header are mapped.
 */
struct trail_header *join_header(void);

/* Whether the trail's path still leads to a file that this user may write. It makes a system call. */
bool join_can_reach_trail(void);
/* Whether these values of FTRAIL_DIR, which may be NULL, and FTRAIL_NAME lead to that trail. */
bool join_is_named_by(const char *directory, const char *name);

/* Whether the runtime was linked from libftrail.a into the program's own file. */
bool runtime_is_in_program(void);
