/* A loaded module's addresses, the room near it, and access to its code. */
#pragma once

#include "base/base.h"

#include <link.h>

/* The addresses that a loaded module spans. */
void module_extent(const struct dl_phdr_info *loaded, uintptr_t *start, uintptr_t *end);

/* Maps writable memory that all of the module can reach with a jump. NULL if there is no room. */
void *map_near(const struct dl_phdr_info *loaded, size_t size);

typedef void code_change(const void *context, uintptr_t start, size_t size);
/* Runs `change` on each of the module's code segments, while that is writable. Returns 0 or -errno. */
int change_code(const struct dl_phdr_info *loaded, code_change *change, const void *context);
/* Stores one byte in a module's code, which threads may be running. Returns 0 or -errno. */
int change_code_byte(uint8_t *address, uint8_t byte);

/* Neighbouring pages of writable code, which are about to be changed. Zeroed, it is empty. */
struct page_run {
    uintptr_t start;
    uintptr_t end;
};

/* Adds the page of `address`. If that is not the run's last or the next, it ends the run and starts another.
 */
void page_run_add(struct page_run *run, uintptr_t address);
/* Has the kernel make the process's own copies of the pages. If it does not, they are made at the first
 * write. */
void page_run_end(const struct page_run *run);

/* Makes sure that no CPU goes on running code from before a change. */
void synchronize_code(void);
