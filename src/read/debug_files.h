/* A place_finder that opens each module's debug file when it is first needed, and can say what it has missed.
 */
#pragma once

#include "elf/debug/search.h"
#include "read/late_names.h"

/* Gives `symbols` the finder, and names their unnamed functions. `search` must outlive `symbols`. Set
 * `shows_lines` first: with that, or with a folder to search, the user wants the debug files of all modules.
 */
void debug_files_use(struct symbols *symbols, struct debug_search *search);

/* The debug file from which the module has got that fact, or NULL. */
const char *debug_files_path(const struct symbols *symbols, const struct symbol_module *module,
                             enum place_fact fact);
/*
 * If the fact was asked for and there was no debug file with it, returns why not, with the build id and the
 * cure. The caller frees it. Otherwise returns NULL.
 */
char *debug_files_lack(const struct symbols *symbols, const struct symbol_module *module,
                       enum place_fact fact);

/* For a reader that has shown all that it will: says which modules had no names, or no lines. */
void debug_files_say_lacks(const struct symbols *symbols, void (*say)(const char *sentence));
