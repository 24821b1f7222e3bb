/*
 * Closing any descriptor of a file drops all of the process's POSIX locks on it. These two read a file of the
 * program's, such as its executable or a script that it runs, and leave its locks alone. They make system
 * calls only, so a vfork child may use them.
 */
#pragma once

#include "base/base.h"

/* Opens it for reading, without blocking. Returns the descriptor or a negative errno. */
int locked_file_open(int directory, const char *path);
/* Leaves the descriptor open, for the next locked_file_open(), if the process may have a lock on its file. */
void locked_file_close(const int *fd);

#define AUTO_CLOSE_KEEPING_LOCKS __attribute__((cleanup(locked_file_close)))
