/*
 * Decides what a new program finds in LD_PRELOAD. The runtime's entry names a copy of the runtime that any
 * loader for this CPU accepts. A loader complains about a file that it cannot load, and the file counts
 * against the program's memory limits. So the entry is left out if it does not suit the program, or if the
 * program would pass it on by an exec that the runtime cannot see. The launcher and the runtime's exec
 * wrappers share this code.
 */
#pragma once

#include "base/span.h"
#include "launch/program_kind.h"
#include "shm/limit_padding.h"

#define PRELOAD_VARIABLE "LD_PRELOAD"
/* If this variable is 1, programs that bypass libc get the entry too. */
#define PRELOAD_KEEP_VARIABLE "FTRAIL_KEEP_PRELOAD"
#define PRELOAD_DIRECTORY "ftrail-preload"
/* All of the copy's imports are weak. This st_size marks those that the runtime cannot work without. */
#define PRELOAD_REQUIRED_IMPORT 1

/* Returns the runtime's entry in a list of libraries, or an empty span if there is none. */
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
    /* It may start programs that go untraced, and `reason` does not already say so. */
    bool loses_children;
    enum untraced_reason reason; /* set if it is already known that the program will not be traced */
};

struct preload_plan preload_plan(const struct preload_request *request);
