/*
 * Maps a self-contained shared library without the dynamic loader, which would take its locks, call the
 * program's malloc, and show the library to the program. No constructor is run.
 */
#pragma once

#include "elf/elf_file.h"

/* Of libc, a library is given the mem functions and strlen. This says what becomes of one that imports more.
 */
enum other_imports {
    IMPORTS_REFUSED,
    IMPORTS_UNREACHED, /* the caller knows that what it calls has no use for them */
};

struct private_library {
    struct elf_file file;
    uint8_t *base;
    size_t size;
    enum other_imports other_imports;
};

/* Looks for the file in the system's directories, and in the one where the build found the decoder's library.
 */
bool private_library_search(struct private_library *library, const char *file,
                            enum other_imports other_imports);
void private_library_close(struct private_library *library);
/* NULL if it has no such symbol. */
void *private_library_find(const struct private_library *library, const char *name);
