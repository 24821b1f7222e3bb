/* Decides which functions a glob, or a list of globs, selects. */
#pragma once

#include "elf/names/name_match.h"
#include "shm/settings.h"

/* Takes the next line of a list whose lines all end in a newline. Returns false when there are no more. */
bool glob_list_next(const char **list, struct span *line);

/* Whether GLOB or GLOB:mod:MODULE selects the function. */
bool glob_selects(struct span glob, const struct function_name *name);
/* With MATCH_CLONES, "*" and its like stand for themselves, as in f<int*>. */
bool glob_selects_as(struct span glob, const struct function_name *name, enum name_match how);

/* The last line that matches the function decides. A line "!GLOB" deselects it. */
bool glob_list_selects(const char *list, const struct function_name *name);
/* Whether a line of the list is the function's whole name, with no use of wildcards. */
bool glob_list_names_in_full(const char *list, const struct function_name *name);
/* Whether each line takes in whole modules, as ":mod:libfoo" and "*" do, and so looks at no function's name.
 */
bool glob_list_goes_by_module(const char *list);

/* Whether the glob adds functions, and has a ":mod:" that matches this module. */
bool glob_names_module(struct span glob, const char *module);
