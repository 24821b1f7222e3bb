/*
 * What a new program finds in LD_PRELOAD: a copy of the runtime that any loader for this CPU accepts. A
 * loader complains of a file that it cannot load, and the file takes room under the program's limits. So the
 * entry is left out where it does not suit the program, and where the program would pass it on to others
 * without the runtime's hearing of it. The launcher and the exec wrappers share this code.
 */
#pragma once

#include "base/span.h"
#include "launch/program_kind.h"
#include "shm/limit_padding.h"

#define PRELOAD_VARIABLE "LD_PRELOAD"
/* Set to 1, it gives the entry to programs that go past libc too. */
#define PRELOAD_KEEP_VARIABLE "FTRAIL_KEEP_PRELOAD"
#define PRELOAD_DIRECTORY "ftrail-preload"
/* The st_size of an import that is weak only in the copy. The runtime cannot work without it. */
#define PRELOAD_REQUIRED_IMPORT 1

/* The runtime's entry in a list of libraries; empty if it has none. */
struct span preload_find(const char *list);

/* Takes `entry`, which lies in `list`, out of it. */
void preload_remove(char *list, struct span entry);

/* Whether a program that this process starts could open that file. */
bool preload_is_readable(struct span entry);

/* `value` is that of PRELOAD_KEEP_VARIABLE, or NULL. */
static inline bool preload_is_forced(const char *value)
{
    return value && span_is(span_of(value), "1");
}

struct preload_request {
    struct span entry;
    struct program program;
    struct limit_padding padding;
    struct footprint footprint;
    bool may_pad; /* the program's runtime would hide padded limits from it */
    bool is_forced;
};

struct preload_plan {
    bool keeps_entry;
    bool loses_children;         /* it may start programs, and no other reason says that they go untraced */
    enum untraced_reason reason; /* if it is already known that the program will not be traced */
};

struct preload_plan preload_plan(const struct preload_request *request);
