/*
 * Finds out what kind of program an exec would start. This runs just before the exec, perhaps in a vfork
 * child or under a seccomp filter. So it maps nothing, uses little stack, and makes only the system calls
 * that a dynamic loader makes too.
 */
#pragma once

#include "launch/system_calls.h"

#define PROGRAM_LOADER_BYTES 256

enum program_kind {
    PROGRAM_MISSING, /* the exec will fail */
    PROGRAM_UNKNOWN, /* a script without #!, or a format of binfmt_misc */
    PROGRAM_DYNAMIC, /* for this CPU; its calls of libc reach the runtime's wrappers */
    PROGRAM_LOADER,  /* it looks static, but loads a program that may be dynamic: ld.so, or valgrind's tool */
    PROGRAM_SETUID,  /* dynamic, but its loader may ignore the environment */
    PROGRAM_32_BIT,
    PROGRAM_OTHER_CPU,
    PROGRAM_STATIC,
    PROGRAM_GO,
    PROGRAM_UNREADABLE,
};

struct program {
    enum program_kind kind;
    unsigned own_calls; /* a set of enum own_call */
};

/*
 * Whether the runtime in this program could hide the padding of memory limits (shm/limit_padding.h), both
 * from the program and from those that it starts.
 */
static inline bool program_can_hide_padding(struct program program)
{
    return !program.own_calls && (program.kind == PROGRAM_DYNAMIC || program.kind == PROGRAM_UNKNOWN ||
                                  program.kind == PROGRAM_MISSING);
}

/*
 * Follows #! lines. The first two arguments are execveat()'s, with an empty path for the file `directory`
 * itself. `loader` may be NULL; else it gets the path of a dynamic program's loader.
 */
struct program program_at(int directory, const char *path, char loader[PROGRAM_LOADER_BYTES]);

/* The same for execvp(). `search_path` is the value of PATH, or NULL. */
struct program program_in_path(const char *name, const char *search_path);
