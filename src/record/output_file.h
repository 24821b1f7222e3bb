/*
 * Creates the file that a command writes. An existing one is kept as FILE.old. One that another command is
 * still writing is left alone, and the new file gets a number instead: trace.2.trail.
 */
#pragma once

#include "base/error.h"

#include <limits.h>

struct output_file {
    int fd; /* its lock, which any duplicate shares, marks the file as being written */
    /* For messages: the path that was asked for, or the numbered one. It stays valid after the close. */
    char name[PATH_MAX + 16];
    bool is_numbered;
    char *path;     /* NULL for a pipe, a device or an inherited descriptor */
    char *old_path; /* NULL if no file was kept */
    bool was_empty; /* an empty file was there, and has been replaced */
};

/* Call it at the start of a command. A file that is written after this counts as still being written. */
void output_file_note_start(void);

/* Creates the file, which only its owner can read. */
int output_file_open(struct output_file *file, const char *path, struct error *error);
/* The same, but any existing file stays as it is. */
int output_file_open_new(struct output_file *file, const char *path, struct error *error);
/* Returns 0 or -errno. */
int output_file_close(struct output_file *file);
/* Removes the new file, and puts the earlier one back. */
void output_file_discard(struct output_file *file);
/* The same, but the file is not closed, which makes it safe in a signal handler. */
void output_file_withdraw(const struct output_file *file);

/* Renames a regular file to FILE.old. -EBUSY if either is being written; -ENOENT if there is none. */
int output_file_set_aside(const char *path);
