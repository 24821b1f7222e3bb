/* Turns what a user writes into the lines of a glob list. */
#pragma once

#include "base/error.h"
#include "shm/settings.h"

/*
 * Returns the next glob in `text`, which the caller frees, or NULL if there is none. Blanks separate globs,
 * as in the kernel, except where C++ and Rust names have them: within <>, () and {}, after "operator", and
 * between the words of a type.
 */
char *globs_next(const char **text);

/* Moves or adds `glob` to the end of the list. "!GLOB" deselects what earlier globs have selected. */
int globs_add_one(char list[GLOB_LIST_BYTES], const char *glob, struct error *error);
/* Adds each glob in `text`. On failure `list` may have gained some of them. */
int globs_add(char list[GLOB_LIST_BYTES], const char *text, struct error *error);
/* Removes the line that equals `glob`. False if there is none. */
bool globs_remove(char list[GLOB_LIST_BYTES], struct span glob);
