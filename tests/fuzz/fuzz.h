/* What the libFuzzer targets share. */
#pragma once

#include "base/io.h"

#include <stdlib.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline int file_holding(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", 0);
    if (fd < 0 || write_all(fd, data, size) < 0)
        abort();
    return fd;
}
