/* A compiled function, and how far its compiler was bound by the calling convention. */
#pragma once

#include "probe/code/machine_code.h"
#include "probe/site.h"

struct callee_symbol {
    uint64_t address;
    uint64_t size;
    uint32_t count; /* of the symbols at that address, in the full table */
    bool is_shared; /* other object files could call it */
    bool is_in_got; /* its own module may call it through there */
    bool is_clone;
    bool may_lack_result; /* it is a clone of a kind that may return nothing */
};

struct branch {
    uint64_t to;
    uint64_t from;
};

struct callee_file {
    struct machine_code code;
    ARRAY(struct callee_symbol) symbols; /* by address */
    bool has_branches;
    ARRAY(struct branch) branches; /* those that lead to a symbol, in its order */
};

void callee_file_init(struct callee_file *file, const char *path);
void callee_file_deinit(struct callee_file *file);
/* NULL if no function is known to start there. */
const struct callee_symbol *callee_file_symbol_at(const struct callee_file *file, uint64_t address);
/* Lists the direct calls and jumps to the symbol at `address`. Some may only look like that. */
const struct branch *callee_file_branches_to(struct callee_file *file, uint64_t address, size_t *count);

struct callee {
    struct callee_file *file;
    Dwarf_Die entry;
    uint64_t start;
    uint64_t end; /* of its first range of code */
    bool is_gcc;
    bool is_c;          /* it is in C or C++, so the ABI covers its types */
    bool is_optimised;  /* true if that is not known */
    bool was_analysed;  /* its callers may have been told what it reads */
    bool tracks_values; /* if debug information gives a variable one register, that holds from the entry on */
    /* Whether the parameters and the result are passed as they were declared, and by the usual convention. */
    bool keeps_parameters;
    bool keeps_result;
};

/* False if `entry` has no code, or does not describe parameters and types, as with -g1 or assembly. */
bool callee_init(struct callee *callee, struct callee_file *file, Dwarf_Die *entry);
/*
 * Whether some caller may have been compiled together with the function, and so may have left out what that
 * does not use. Clang leaves no sign of link-time optimisation.
 */
bool callee_has_informed_caller(const struct callee *callee);
