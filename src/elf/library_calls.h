/* The entries of a module's PLT. Each is one jump, and can be traced as the function that it leads to. */
#pragma once

#include "elf/functions.h"

/* Returns an upper bound on the number of entries. */
size_t library_calls_max_count(const struct elf_file *file);
/* Whether `address` is in one of the file's PLT sections. */
bool library_calls_contain(const struct elf_file *file, uint64_t address);
/* Appends the entries that are safe to trace to the list. */
void library_calls_add(struct function_list *list, const struct elf_file *file);
/* Whether most of the file's library calls go straight through the GOT, as with -fno-plt and in Rust. */
bool library_calls_bypass_plt(const struct elf_file *file);

/* The linked addresses through which an import is called. Each is 0 if there is none. */
struct import_places {
    uint64_t slot; /* in the GOT */
    uint64_t entry;
};

struct import_places library_import_places(const struct elf_file *file, const char *name);
