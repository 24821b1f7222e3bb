/* Turns what a user writes into the lines of a glob list. */
#pragma once

#include "base/error.h"
#include "trail/settings.h"

/*
 * Adds each glob in `text`. Blanks part globs, as in the kernel, except where C++ and Rust names have them:
 * within <>, () and {}, and after "operator". "!GLOB" takes back what earlier globs selected.
 * On failure `list` may have gained some of them.
 */
int globs_add(char list[GLOB_LIST_BYTES], const char *text, struct error *error);
