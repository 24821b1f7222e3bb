/* Which functions a glob, a list of globs, and a trail's settings select. */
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

enum function_choice {
    CHOICE_TRACE = 1,
    CHOICE_ONLY_NESTED = 2, /* set_graph_function is in use, and does not name it */
    CHOICE_HIDE = 4,        /* set_graph_notrace names it */
    CHOICE_TRIGGERS = 8,
    CHOICE_STACK_USE = 16,
    CHOICE_ENTRY_PROBE = 32,
    CHOICE_RETURN_PROBE = 64,
    CHOICE_DIVERT = 128, /* it is an allocator whose calls the kmem events record */
};

/* False if every function gets the same choice, so that names need not be worked out. */
bool settings_use_names(const struct settings *settings);
/* `settings` are those of the instance that hooks functions. The stack tracer is the top instance's. */
unsigned settings_choose(const struct settings *settings, const struct settings *top,
                         const struct function_name *name);
/* Returns the mask of the slots of the function triggers that select the function. */
uint64_t settings_triggers_on(const struct settings *settings, const struct function_name *name);
/*
 * Whether a budget must leave the function traced, because the user has named it in full, or because the
 * records of other calls depend on it.
 */
bool settings_insist_on(const struct settings *settings, const struct function_name *name);
/* Whether any glob that adds functions has a ":mod:" for this module. */
bool settings_name_module(const struct settings *settings, const char *module);
