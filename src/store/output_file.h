/* Creates the file that a trail is saved to, keeping an existing one as FILE.old. */
#pragma once

#include "base/error.h"

struct output_file {
    int fd;
    char *path;     /* NULL for a pipe or a device */
    char *old_path; /* NULL if no file was there */
};

/* Only its owner can read the new file. */
int output_file_open(struct output_file *file, const char *path, struct error *error);
/* Returns 0 or -errno. */
int output_file_close(struct output_file *file);
/* Removes the new file, and puts the earlier one back. */
void output_file_discard(struct output_file *file);
