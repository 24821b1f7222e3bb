/* Goes through the debug information of a module in a catalog, to describe all of its functions at once. */
#pragma once

#include "base/name_table.h"
#include "probe/code/callee.h"
#include "read/symbols.h"

struct module_walk {
    const struct symbols *symbols;
    const struct symbol_module *module;
    struct callee_file file;
    bool has_file; /* false if that is gone, or has been replaced since it was traced */

    struct elf_file debug_elf; /* the file that has the debug information */
    struct dwarf_file debug;
    int fd;
    struct entry_count *entries;
    struct name_table counted; /* the external functions among those entries */
};

void module_walk_init(struct module_walk *walk, const struct symbols *symbols,
                      const struct symbol_module *module);
void module_walk_deinit(struct module_walk *walk);

/*
 * Calls `visit` for each traceable function that is described, with its index in the module. Where a linker
 * has folded functions into one, that index comes once for each of them.
 */
typedef void described_callback(void *context, size_t index, struct callee *callee);
void module_walk_run(struct module_walk *walk, described_callback *visit, void *context);

/* After the run: whether a function that was not visited may have been folded into this one. */
bool module_walk_may_hide_other(const struct module_walk *walk, size_t index);
