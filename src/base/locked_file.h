/*
 * Closing any descriptor of a file drops all of the process's POSIX locks on it. These two functions open and
 * close a file of the program's, such as its executable or a script that it runs, and leave its locks alone.
 * They make system calls only, so a vfork child may use them.
 */
#pragma once

#include "base/base.h"

struct locked_file {
    int fd;           /* or a negative errno */
    bool is_borrowed; /* the descriptor is the program's, so its offset must stay as it is */
};

/* Opens the file for reading, without blocking. */
struct locked_file locked_file_open(int directory, const char *path);
/* Leaves a descriptor open for good if the process turns out to have a lock on its file. */
void locked_file_close(const struct locked_file *file);

#define AUTO_CLOSE_KEEPING_LOCKS __attribute__((cleanup(locked_file_close)))
