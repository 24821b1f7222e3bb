/* Decides from a trail's settings what is to be done at the calls of each function. */
#pragma once

#include "elf/names/name_match.h"
#include "shm/settings.h"

enum function_choice {
    CHOICE_TRACE = 1,
    CHOICE_ONLY_NESTED = 2, /* set_graph_function is in use, and does not name it */
    CHOICE_HIDE = 4,        /* set_graph_notrace names it */
    CHOICE_TRIGGERS = 8,
    CHOICE_STACK_USE = 16,
    CHOICE_ENTRY_PROBE = 32,
    CHOICE_RETURN_PROBE = 64,
    CHOICE_DIVERT = 128,             /* it is an allocator whose calls the kmem events record */
    CHOICE_VALUES = 256,             /* the site's `values` say which of its values are recorded */
    CHOICE_SECONDARY = 0x4000,       /* a secondary instance wants it (runtime/hooks/secondary.h) */
    CHOICE_SECONDARY_GRAPH = 0x8000, /* for a graph */
};

/* False if every function gets the same choice, so that names need not be worked out. */
bool settings_use_names(const struct settings *settings);
/* True if all the functions of a module get the same choice. */
bool settings_go_by_module(const struct settings *settings);
/* What one instance's tracer and triggers want of the function. */
unsigned settings_choose(const struct settings *settings, const struct function_name *name);
/* Whether the stack tracer, which is the top instance's, wants it. */
bool settings_check_stack_in(const struct settings *top, const struct function_name *name);
/* Whether the function trigger in this slot selects the function. */
bool settings_trigger_is_on(const struct settings *settings, unsigned slot, const struct function_name *name);
/* Returns the mask of the slots of the function triggers that select the function. */
uint64_t settings_triggers_on(const struct settings *settings, const struct function_name *name);
/*
 * Whether a budget must leave the function traced, because the user has named it in full, or because the
 * records of other calls depend on it.
 */
bool settings_insist_on(const struct settings *settings, const struct function_name *name);
/* Whether the function's arguments are recorded wherever it is traced. */
bool settings_want_arguments(const struct settings *settings, const struct function_name *name);
/* A hash of all that decides which functions are traced and have their arguments recorded. */
uint64_t settings_value_selection(const struct settings *settings);
/* Whether any glob that adds functions has a ":mod:" for this module. */
bool settings_name_module(const struct settings *settings, const char *module);
