/*
 * What an exec would start. This runs just before one, perhaps in a vfork child or under a seccomp filter, so
 * it maps nothing, uses little stack, and makes only system calls that a dynamic loader makes too.
 */
#pragma once

#include "base/base.h"

#define PROGRAM_LOADER_BYTES 256

enum program_kind {
    PROGRAM_MISSING, /* the exec will fail */
    PROGRAM_UNKNOWN, /* a script without #!, or a format of binfmt_misc */
    PROGRAM_DYNAMIC, /* x86-64; its calls of libc reach the runtime's wrappers */
    PROGRAM_32_BIT,
    PROGRAM_OTHER_CPU,
    /* These are x86-64 too, but start other programs unseen. */
    PROGRAM_STATIC,
    PROGRAM_GO,
    PROGRAM_SETUID,
    PROGRAM_UNREADABLE,
};

static inline bool program_is_unwrapped(enum program_kind kind)
{
    return kind >= PROGRAM_STATIC;
}

/*
 * Follows #! lines. The first two arguments are execveat()'s, with an empty path for the file `directory`
 * itself. `loader` may be NULL; else it gets the path of a dynamic program's loader.
 */
enum program_kind program_kind_at(int directory, const char *path, char loader[PROGRAM_LOADER_BYTES]);

/* The same for execvp(). */
enum program_kind program_kind_in_path(const char *name, const char *search_path);
