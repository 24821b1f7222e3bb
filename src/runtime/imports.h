/* The places in which a loaded module keeps the addresses of other modules' functions. */
#pragma once

#include "base/base.h"

#include <link.h>

struct import {
    const struct dl_phdr_info *module;
    const char *name;
    void **place;
    bool is_for_calls; /* the loader may not have bound it yet */
    bool is_versioned;
    bool is_own; /* the module has a definition too */
};

/* The module must have been relocated. */
void imports_visit(const struct dl_phdr_info *loaded,
                   void (*visit)(const struct import *import, void *context), void *context);

/* Safe under running threads. It does nothing if the place no longer holds `old`. */
void import_replace(const struct import *import, void *old, void *value);

/* A library opened with RTLD_DEEPBIND binds straight to libc, past the wrappers that keep it from harm. */
void imports_bind_to_wrappers(const struct dl_phdr_info *loaded);
