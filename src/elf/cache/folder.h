/*
 * The folder that holds the cache's entries. Only the command makes it, so a traced program that has another
 * home finds nothing new there. Except for cache_folder_make(), these make system calls and nothing else.
 */
#pragma once

#include "base/base.h"

#include <limits.h>

#define CACHE_VARIABLE "FTRAIL_CACHE"
/* Every file of the cache has this in its name, and no other file is ever removed. */
#define CACHE_SUFFIX ".analysis"
#define CACHE_NAME_BYTES 128
#define CACHE_MAX_BYTES (256 * MB)
#define CACHE_MAX_FILES 1000

/* Returns false if the environment switches the cache off, or names no place for it. */
bool cache_folder_path(char path[PATH_MAX]);
/* For the command. A failure only leaves programs without a cache. */
void cache_folder_make(void);

/* Returns a descriptor, or a negative errno. That is -EPERM if another user could write to the folder. */
int cache_folder_open(const char *path);
/* Returns a copy of the entry, to be freed with pages_destroy(); or NULL, as for one of another user's. */
void *cache_folder_read(int folder, const char *name, size_t *size);
/*
 * Adds or replaces an entry, which appears whole or not at all, and removes those that were used longest ago
 * to make room. Returns 0 or a negative errno, and raises no signal.
 */
int cache_folder_write(int folder, const char *name, const void *bytes, size_t size);
