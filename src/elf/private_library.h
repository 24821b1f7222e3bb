/*
 * Maps a self-contained shared library without the dynamic loader, which would take its locks, call the
 * program's malloc, and show the library to the program. No constructor is run.
 */
#pragma once

#include "elf/elf_file.h"

/*
 * The only functions of libc that a private library gets are the mem functions, strlen, and two that abort.
 * This says what happens if it imports any others.
 */
enum other_imports {
    /* The library is not loaded. */
    IMPORTS_REFUSED,
    IMPORTS_UNREACHED, /* they are left NULL, because the caller knows that they will not be called */
};

struct private_library {
    struct elf_file file;
    uint8_t *base;
    size_t size;
    enum other_imports other_imports;
};

/*
 * Looks for the library in the system's directories, and in the one where the build found the decoder's
 * library, and maps it. Returns 0, or -ENOENT if none of them has a copy. Otherwise it returns why the first
 * copy could not be used: -ELIBBAD if it is damaged or needs what is not supplied here, or else the error of
 * the system call that failed.
 */
int private_library_search(struct private_library *library, const char *file,
                           enum other_imports other_imports);
void private_library_close(struct private_library *library);
/* Returns the symbol's address, or NULL if the library does not define it. */
void *private_library_find(const struct private_library *library, const char *name);
