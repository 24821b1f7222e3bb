/* The entries of a module's PLT. Each is one jump, and can be traced as the function that it leads to. */
#pragma once

#include "elf/functions.h"

/* How many entries there can be. */
size_t library_calls_room(const struct elf_file *file);
bool library_calls_hold(const struct elf_file *file, uint64_t address);
/* Adds those that are safe to trace to the end of the list. */
void library_calls_add(struct function_list *list, const struct elf_file *file);
/* Whether most of its calls go straight through the GOT, as with -fno-plt and in Rust. */
bool library_calls_bypass_plt(const struct elf_file *file);

/* Each is 0 if there is none. */
struct import_places {
    uint64_t slot; /* in the GOT */
    uint64_t entry;
};

struct import_places library_import_places(const struct elf_file *file, const char *name);
