/* The places in which a loaded module keeps the addresses of other modules' functions. */
#pragma once

#include "base/base.h"

#include <link.h>

struct import {
    const struct dl_phdr_info *module;
    const char *name;
    void **place;
    const char *version; /* the symbol version that it asks for, or NULL */
    void *own;           /* the module's own definition, or NULL */
    enum {
        IMPORT_FOR_CALLS, /* the loader may not have bound it yet */
        IMPORT_ADDRESS,   /* calls may go through it too */
        IMPORT_DATA,      /* a variable's first value */
    } use;
};

/* The module must have been relocated. */
void imports_visit(const struct dl_phdr_info *loaded,
                   void (*visit)(const struct import *import, void *context), void *context);

/* Whether the loader has yet to bind the import, given the value that its place holds. */
bool import_is_unbound(const struct import *import, const void *value);

/* Safe under running threads. It does nothing if the place no longer holds `old`. */
void import_replace(const struct import *import, void *old, void *value);

enum import_binding {
    /* A library opened with RTLD_DEEPBIND binds straight to libc, past the wrappers that keep it from harm.
     */
    BINDS_DEEP_WRAPPERS = 1,
    /* So does every module of a process that the runtime was attached to. Only this binding can be undone. */
    BINDS_LATE_WRAPPERS = 2,
    BINDS_UNWINDER = 4, /* see unwinders.h */
    BINDS_BOOST_CONTEXT = 8,
    BINDS_LANDINGS = 16, /* see landings.h */
};

/* Points imports at the runtime, or back. Both sets are of enum import_binding. */
void imports_bind(const struct dl_phdr_info *loaded, unsigned before, unsigned wanted);
