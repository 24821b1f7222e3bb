/*
 * What a new program finds in LD_PRELOAD. Its loader complains of a file that it cannot load, and may refuse
 * to start, so the entry has to suit the program, and every program that it starts unseen:
 *
 *   ftrail-preload/x86_64/libftrail.so.0      a copy of the runtime that any x86-64 loader accepts
 *   ftrail-preload/i686/libftrail.so.0        an empty library, for 32-bit loaders
 *   ftrail-preload/$PLATFORM/libftrail.so.0   either of them, as glibc's loader expands the name
 *
 * The last is only for programs whose execs pass the runtime by, since a shell or make might expand it too.
 * Where no file will do, the entry is left out. The launcher and the exec wrappers share this code.
 */
#pragma once

#include "base/span.h"
#include "select/program_kind.h"
#include "trail/limit_padding.h"

#define PRELOAD_VARIABLE "LD_PRELOAD"
#define PRELOAD_DIRECTORY "ftrail-preload"
#define PRELOAD_NATIVE "x86_64"
/* The st_size of an import that is weak only in the copy. The runtime cannot work without it. */
#define PRELOAD_REQUIRED_IMPORT 1
/* How much longer preload_rewrite() can make a list. */
#define PRELOAD_GROWTH 16

/* The runtime's entry in a list of libraries; empty if it has none. */
struct span preload_find(const char *list);

/*
 * Copies `list` with `entry`, which lies in it, changed to the file for `platform`. With NULL for `platform`,
 * the entry is left out, and `out` may be the list itself.
 */
void preload_rewrite(struct span list, struct span entry, const char *platform, char *out);

/* Whether a program that this process starts could open that file. */
bool preload_is_readable(struct span entry, const char *platform);

struct preload_plan {
    const char *platform;        /* for preload_rewrite() */
    enum untraced_reason reason; /* if it is already known that the program will not be traced */
};

/* `may_pad` says that the program's runtime would hide padded limits from it. */
struct preload_plan preload_plan(struct span entry, enum program_kind kind, struct limit_padding padding,
                                 struct footprint footprint, bool may_pad);
