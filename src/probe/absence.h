/* Looks in symbol tables for why a name that a program's source has is not that of a function to probe. */
#pragma once

#include "event/probe_definition.h"

/* Zeroed before the first file. */
struct absence {
    bool is_function; /* it is there after all */
    char cause[512];  /* as the end of a sentence */
};

void probe_absence_search(struct absence *absence, const char *path, struct probe_target target);

/* NULL if none is known. */
static inline const char *probe_absence_cause(const struct absence *absence)
{
    return *absence->cause && !absence->is_function ? absence->cause : NULL;
}
