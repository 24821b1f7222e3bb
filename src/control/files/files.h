/*
 * Finds, lists, reads and writes the control files of table.c. Flags, get and set, the mount and the C API
 * all go through these functions.
 */
#pragma once

#include "control/control.h"

#include <stdio.h>

enum write_mode {
    WRITE_REPLACE, /* echo TEXT > FILE */
    WRITE_APPEND,  /* echo TEXT >> FILE */
};

enum file_flag {
    FILE_TOP_ONLY = 1,     /* instances do not have it */
    FILE_IS_LIST = 2,      /* ">" empties it, even if nothing is written; a word may span two writes */
    FILE_CLEARS = 4,       /* opening it with ">" clears it, and what is written is ignored */
    FILE_IS_PIPE = 8,      /* it is read through control/files/pipe.h */
    FILE_IS_RAW = 16,      /* a pipe of the kernel's pages */
    FILE_IS_SLOW = 32,     /* its text takes a pass over the rings, and may be too large to keep in memory */
    FILE_NEEDS_TRAIL = 64, /* a draft does not have it */
    FILE_ACTS_AT_ONCE = 128, /* a write acts on the trail itself, so it need not wait for any process */
    FILE_IS_MARKERS = 256,   /* of the directories under events/ftrace, only that of MARKER_EVENT has it */
    FILE_IS_HIST = 1024,     /* it is polled through control/files/hist_watch.h */
};

struct file_request;

struct control_file {
    /* A component may end in a placeholder: <cpu>, <system>, <event>, <builtin> or <option>. */
    const char *path;
    int (*read)(const struct file_request *request);
    int (*write)(const struct file_request *request);
    const char *help;
    unsigned flags;
    unsigned variant; /* for handlers that serve several files */
};

/* What an existing path names. The spans point into that path. */
struct place {
    const struct control_file *file; /* NULL for a directory */
    uint32_t cpu;                    /* ALL_CPUS unless the path names one */
    struct span system;
    struct span name; /* of the event or the option */
};

/* What a handler is given, for one read or one write. */
struct file_request {
    struct control *control;
    struct place place;
    struct error *error;
    FILE *out;        /* for a read */
    struct span text; /* for a write, as it was written. A NUL follows */
    const char *word; /* the same without blanks at its ends */
    enum write_mode mode;
};

/*
 * Takes "instances/NAME/" off the front of the path, and returns NAME. For any other path it returns an empty
 * span.
 */
struct span path_take_instance(const char **path);

/*
 * `path` is relative to the control's instance. With `to_write`, it may name an event that no program has
 * yet.
 */
int control_resolve(struct control *control, const char *path, bool to_write, struct place *place,
                    struct error *error);

typedef void entry_callback(void *context, const char *name, bool is_directory);
void control_list(struct control *control, const char *directory, entry_callback *visit, void *context);

/* A pipe cannot be read with this function. */
int control_read(struct control *control, struct place place, FILE *out, struct error *error);
/* A refused write changes nothing, and fails with the errno that the kernel's file would give. */
int control_write(struct control *control, struct place place, struct span text, enum write_mode mode,
                  struct error *error);

/* Prints the list of the files, with which the file README starts. */
void control_describe_files(FILE *out);
/* Prints a line for each tracer, with its name and its summary. */
void control_describe_tracers(FILE *out);
