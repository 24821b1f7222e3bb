/* Copies a .trail file with one more Catalog chunk. Its chunks keep their bytes and their offsets. */
#pragma once

#include "base/error.h"

/*
 * The new chunk follows the last whole one, and comes before any that is cut. With no `size` there is none.
 * `to` may be a pipe. `name` is for messages about it.
 */
int copy_with_catalog(int from, int to, const char *name, const void *entries, size_t size,
                      struct error *error);
