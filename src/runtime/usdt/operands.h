/* Works out where a USDT site's arguments lie in this process. For use under the runtime's lock. */
#pragma once

#include "elf/elf_file.h"
#include "event/probe/fetch.h"
#include "event/usdt/arguments.h"

#include <link.h>

/* Where symbols are looked up. The caller sets the first three members, and zeroes the others. */
struct operand_scope {
    const struct dl_phdr_info *loaded;
    const char *path;
    const struct elf_file *file;
    struct elf_file debug_file;
    bool has_searched; /* for the debug file */
};

void operand_scope_deinit(struct operand_scope *scope);

/*
 * Sets `place` for an argument of the site that is linked at `site`. Returns NULL; or why the argument cannot
 * be read, as a clause for a message, and a fetch from `place` then faults.
 */
const char *operand_locate(struct operand_scope *scope, uint64_t site, const struct usdt_argument *argument,
                           struct fetch_path *place);
