/* The names that users see and type. Nothing here allocates, but demangling can take 200 KB of stack. */
#pragma once

#include "base/base.h"

/* Longer names are cut, and end in "...". */
#define NAME_MAX_BYTES 4096
#define MODULE_NAME_BYTES 256

struct function_name {
    const char *symbol;              /* as in the file; NULL if it has none */
    const char *module;              /* as module_name() gives it */
    char text[NAME_MAX_BYTES];       /* demangled, without parameters or Rust hash, with any clone suffix */
    char library[MODULE_NAME_BYTES]; /* that it lies in, if it is traced where a program calls it; else empty
                                      */
    size_t stem_length;              /* of the text before a suffix such as ".part.0" */
};

/* A function with no symbol is named MODULE+0xADDRESS. */
void function_name_init(struct function_name *name, const char *symbol, const char *module, uint64_t address);

/* "libfoo" for "/usr/lib/libfoo.so.1". */
void module_name(const char *path, char name[MODULE_NAME_BYTES]);
