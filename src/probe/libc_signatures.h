/* The signatures of common functions of the C library, which a program calls with no debug information. */
#pragma once

#include "elf/names/names.h"

/* A signature whose texts the owner frees. They are NULL if it has none. */
struct owned_signature {
    char *arguments;
    char *result;
    uint32_t flags; /* enum signature_flag */
};

/* For a library call. Returns whether the function is known. */
bool libc_signature_of(const struct function_name *name, struct owned_signature *signature);
