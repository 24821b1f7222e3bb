/* The names and lines that a trace's modules did not have when they were recorded. */
#pragma once

#include "read/symbols.h"

/* Whatever looks in debug files. A trace without one has only the places that were saved in it. */
struct place_finder {
    /*
     * Sets the members of `place` for one fact about its address. `is_start` says that a function starts
     * there. Returns false if there is no debug file to ask.
     */
    bool (*find)(struct place_finder *finder, const struct symbol_module *module, enum place_fact fact,
                 bool is_start, struct code_place *place);
    void (*destroy)(struct place_finder *finder);
    /* Without this, the callers in a library that was not traced, such as libc, get only the names that are
     * saved. */
    bool names_all_modules;
};

/* Gives the modules' unnamed functions the names that are saved, or that the finder finds. Call it before any
 * label is made. */
void late_names_apply(struct symbols *symbols);

/* For code that the catalog has no name for. Its `name` is set. NULL if it has no symbol. */
const struct code_place *late_name_of(struct symbols *symbols, const struct location *location);

struct source {
    struct span path;       /* not yet safe to print; empty if the line is not known */
    struct span short_path; /* without the compiler's working directory */
    uint32_t line;
};

struct source source_of_location(struct symbols *symbols, const struct location *location);
struct source source_of_function(struct symbols *symbols, uint32_t function);
