/* Looks for the function in the program's files, to choose what "ftrail why" records of it. */
#pragma once

#include "cli/why/recording.h"

/* The probe's event is why:fields. This begins the sentence which says that some of its fields may be stale.
 */
#define SAID_OF_STALE_FIELDS "in why:fields, "

/* A zeroed struct asks for nothing. */
struct subject_plan {
    char *library; /* the module that has it, unless that is the program */
    char *probe;   /* of the members behind its parameters, if there are any */
    bool is_in_libc;
    bool is_python; /* the program is CPython, and has no such C function */
};

void subject_plan_init(struct subject_plan *plan, const struct why_recording *recording);
void subject_plan_deinit(struct subject_plan *plan);
