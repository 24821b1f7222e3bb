/*
 * Replaces a user's file in one step. Until then the new contents have no name, so a kill or a full disk
 * leaves the file as it was. It takes the lock that output_file.h describes, so no command is writing the
 * file.
 */
#pragma once

#include "base/error.h"

#include <sys/stat.h>

struct replacement {
    const char *name; /* for messages */
    char *path;       /* with links followed */
    int old_fd;       /* it holds the lock */
    struct stat old_status;
    int new_fd;      /* for reading and writing */
    char *temporary; /* the new file's name, if it has one */
};

/* Opens the file, and an empty one with the same owner and permissions. On failure there is nothing to end.
 */
int replacement_begin(struct replacement *replacement, const char *path, struct error *error);
/* Puts the new file in place, unless the old one has changed meanwhile. */
int replacement_commit(struct replacement *replacement, struct error *error);
/* Without a commit, it discards the new file. */
void replacement_end(struct replacement *replacement);
