/* The parts of a demangled name, and shorter ways to write it. Nothing here allocates, or writes a NUL. */
#pragma once

#include "base/span.h"

/* Stands for a list of template arguments. */
#define ANY_ARGUMENTS "<...>"

/* The length of the "<" ... ">" that starts `text`; 0 if it is not closed. */
size_t argument_list_length(struct span text);

/* The length of the "[abi:cxx11]" that starts `text`, or 0. */
size_t abi_tag_length(struct span text);

/*
 * Writes the name as a programmer would: std::string and std::vector<int>, without ABI tags, inline
 * namespaces or default arguments. The result is never longer. Returns its length.
 */
size_t name_simplify(struct span name, char *out);

/*
 * Replaces lists of template arguments with ANY_ARGUMENTS, the innermost first, until the name fits `width`
 * or has no list left. The result is never longer. Returns its length.
 */
size_t name_collapse(struct span name, size_t width, char *out);

/* What the compiler means by one part of a suffix such as ".part.0.llvm.42". */
enum suffix_kind {
    SUFFIX_RENAMES = 1, /* the same function, under a name that is unique or has a version */
    SUFFIX_COPIES = 2,  /* all of the function, but perhaps with other parameters */
    SUFFIX_SPLITS = 4,  /* a piece of it, or something unknown */
};

/* Takes the next part off a suffix that is not empty. */
struct span suffix_take(struct span *suffix, enum suffix_kind *kind);

/* Copies the parts that are of none of these `kinds`. Returns their length. */
size_t suffix_without(struct span suffix, unsigned kinds, char *out);
