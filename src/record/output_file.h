/*
 * Creates the file that a command writes. An existing one is kept as FILE.old. One that another command is
 * still writing is left alone, and the new file gets a number instead: trace.2.trail.
 */
#pragma once

#include "base/error.h"

#include <limits.h>

struct output_file {
    int fd; /* it, and any copy of it, marks the file as being written */
    char name[PATH_MAX +
              16]; /* for messages: the path that was asked for, or the numbered one. Closing keeps it */
    bool is_numbered;
    char *path;     /* NULL for a pipe, a device or an inherited descriptor */
    char *old_path; /* NULL if no file was kept */
    bool was_empty; /* an empty file was there, and has been replaced */
};

/* For the start of a command. A file that is written after this counts as still being written. */
void output_file_note_start(void);

/* Only its owner can read the new file. */
int output_file_open(struct output_file *file, const char *path, struct error *error);
/* The same, but any existing file stays as it is. */
int output_file_open_new(struct output_file *file, const char *path, struct error *error);
/* Returns 0 or -errno. */
int output_file_close(struct output_file *file);
/* Removes the new file, and puts the earlier one back. */
void output_file_discard(struct output_file *file);

/* Renames a regular file to FILE.old. -EBUSY if either is being written; -ENOENT if there is none. */
int output_file_set_aside(const char *path);
