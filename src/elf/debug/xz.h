/* Unpacks an .xz stream in a process that links libc alone. */
#pragma once

#include "base/cursor.h"

/*
 * The caller frees `bytes` with pages_destroy(). Returns 0, -ENOMEM, an error of private_library_search() for
 * liblzma, or -EINVAL for a stream that is damaged, is too large, or has a filter other than LZMA2.
 */
int xz_unpack(struct cursor stream, uint8_t **bytes, size_t *size);
