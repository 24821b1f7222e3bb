/*
 * The one matcher of functions' names, for filters, triggers, probes and readers.
 *
 * A function answers to each of its symbols, mangled, demangled, or as a table shortens it. Where a name is
 * spelled out, blanks do not count; ABI tags, "(anonymous namespace)::" and a suffix that only renames may be
 * left out; "<...>" stands for any template arguments; and a tag at the end must be the function's own.
 */
#pragma once

#include "elf/names.h"

enum name_match {
    MATCH_FUNCTION, /* a name that is spelled out */
    MATCH_CLONES,   /* which also stands for the function's clones */
    MATCH_GLOB,     /* or else a glob; so operator[] selects itself */
};

bool name_matches(const struct function_name *name, struct span pattern, enum name_match how);

/* One symbol of a function, worked out once so that many patterns can be tried on it. */
struct spelling {
    const struct function_name *name;
    struct span suffix;   /* it also follows each of the stems in memory */
    struct span stems[2]; /* whole, and then simplified if that differs */
    size_t count;
    struct span symbol; /* its stem */
};

typedef bool spelling_test(const struct spelling *spelling, void *context);

/* Tries the function's own symbol and then its aliases, until one passes. */
bool name_any_spelling(const struct function_name *name, spelling_test *test, void *context);
bool spelling_matches(const struct spelling *spelling, struct span pattern, enum name_match how);

bool module_matches(const char *module, struct span glob);
/* By either name of its module. */
bool name_is_in_module(const struct function_name *name, struct span glob);

/* The shell's *, ?, [a-z], [!a-z] and backslash. */
bool glob_matches(struct span glob, struct span text);
