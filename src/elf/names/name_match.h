/*
 * The one matcher of functions' names, for filters, triggers, probes and readers.
 *
 * A function matches by any of its symbols: mangled, demangled, or shortened as in a table. In a name that is
 * spelled out, blanks are ignored. ABI tags, "(anonymous namespace)::" and a suffix that only renames may be
 * left out, and "<...>" stands for any template arguments. A tag at the end (names.h) must be the function's
 * own.
 */
#pragma once

#include "elf/names/names.h"

enum name_match {
    MATCH_FUNCTION, /* the pattern is a name that is spelled out */
    MATCH_CLONES,   /* the same, and it also selects the function's clones */
    MATCH_GLOB,     /* the same, or failing that a glob; so operator[] selects itself */
};

bool name_matches(const struct function_name *name, struct span pattern, enum name_match how);

/* One symbol of a function, worked out once so that many patterns can be tried on it. */
struct spelling {
    const struct function_name *name;
    struct span suffix;   /* a copy of it also follows each of the stems in memory */
    struct span stems[2]; /* whole, and then simplified if that differs */
    size_t count;
    struct span symbol; /* the mangled symbol, without its suffix */
};

typedef bool spelling_test(const struct spelling *spelling, void *context);

/* Tries the function's own symbol and then its aliases, until one passes. */
bool name_any_spelling(const struct function_name *name, spelling_test *test, void *context);
bool spelling_matches(const struct spelling *spelling, struct span pattern, enum name_match how);

bool module_matches(const char *module, struct span glob);
/* Whether `glob` matches the function's module, or that module's alias. */
bool name_is_in_module(const struct function_name *name, struct span glob);

/* Matches as the shell does, with *, ?, [a-z], [!a-z] and backslash. */
bool glob_matches(struct span glob, struct span text);
