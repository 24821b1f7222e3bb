/* Finds out from symbol tables why a function of a program's source cannot be probed under its name. */
#pragma once

#include "event/probe/definition.h"

/* Zero it before the first file is searched. */
struct absence {
    bool is_function; /* a file does have an ordinary function of that name */
    char cause[512];  /* as the end of a sentence */
};

void probe_absence_search(struct absence *absence, const char *path, struct probe_target target);

/* NULL if no cause is known. */
static inline const char *probe_absence_cause(const struct absence *absence)
{
    return *absence->cause && !absence->is_function ? absence->cause : NULL;
}
