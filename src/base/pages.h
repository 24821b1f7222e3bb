/* Memory straight from the kernel, for code that must not call malloc. */
#pragma once

#include "base/base.h"

/* Zeroed memory, or NULL. */
void *pages_create(size_t size);
void pages_destroy(void *pages, size_t size);

/* Gives shared pages their memory now, so that touching them cannot raise SIGBUS. Returns 0 or -errno. */
int pages_populate(void *start, size_t size);
