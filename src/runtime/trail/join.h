/* What the wrappers need to know of the trail, also in a program that runs untraced. */
#pragma once

#include "shm/layout.h"

/* NULL if this process has no trail. In one that has stood down, only TRAIL_FRONT_BYTES are mapped. */
struct trail_header *join_header(void);

/* Whether the trail's path still leads to a file that this user may write. It makes a system call. */
bool join_can_reach_trail(void);
/* Whether these values of FTRAIL_DIR, which may be NULL, and FTRAIL_NAME lead to that trail. */
bool join_is_named_by(const char *directory, const char *name);

/* Whether it was linked from libftrail.a into the program's own file. */
bool runtime_is_in_program(void);
