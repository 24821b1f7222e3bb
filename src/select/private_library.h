/*
 * Maps a self-contained shared library without the dynamic loader, which would take its locks, call the
 * program's malloc, and show the library to the program. No constructor is run.
 */
#pragma once

#include "select/elf_file.h"

struct private_library {
    struct elf_file file;
    uint8_t *base;
    size_t size;
};

/* Of libc, the library may use the mem functions and strlen. One that needs more is refused. */
bool private_library_open(struct private_library *library, const char *path);
void private_library_close(struct private_library *library);
/* NULL if it has no such symbol. */
void *private_library_find(const struct private_library *library, const char *name);
