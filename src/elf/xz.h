/* Unpacks an .xz stream in a process that links libc alone. */
#pragma once

#include "base/cursor.h"

/*
 * Gives pages for pages_destroy(). Returns 0, -ENOMEM, -EINVAL for a stream that is damaged, too large or has
 * a filter besides LZMA2, or -ENOENT if liblzma is not installed.
 */
int xz_unpack(struct cursor stream, uint8_t **bytes, size_t *size);
