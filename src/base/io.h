/* Whole reads and writes, and unnamed files. A function that returns int gives a negative errno if it fails.
 */
#pragma once

#include "base/base.h"

#include <stdio.h>
#include <unistd.h>

int write_all(int fd, const void *data, size_t size);
/* Fails with -ENODATA if the file ends first. */
int read_all_at(int fd, uint64_t offset, size_t size, void *out);
/* Reads a short file of /proc or /sys as a string, without its last newline. */
int read_short_file(const char *path, size_t size, char *out);
/* An unnamed file in $TMPDIR. Returns its descriptor. */
int open_scratch_file(void);

/* An unnamed file to write and read back: in memory, or if `is_large`, in $TMPDIR. NULL with errno set. */
FILE *open_spool(bool is_large);

static inline void close_pointed_to(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

#define AUTO_CLOSE __attribute__((cleanup(close_pointed_to)))
