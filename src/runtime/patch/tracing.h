/* Decides how much of a module is traced, puts its functions in the catalog, and gives them their sites. */
#pragma once

#include "runtime/patch/area.h"

enum patch_time {
    PATCH_NEVER,    /* its functions are only named */
    PATCH_AT_ONCE,  /* no thread can be running it */
    PATCH_AT_STOP,  /* an attach will stop the threads and plant its jumps */
    PATCH_TOO_LATE, /* threads may be running it, and will not be stopped */
};

struct traced_module {
    uint32_t first_function; /* 0 if it is not in the catalog */
    bool is_named;           /* its functions have been offered to the catalog */
    bool has_sites;          /* the first of the areas is for this trail */
    bool is_complete;        /* a filter that named it would add nothing */
    struct patch_area *areas;
    struct usdt_module *usdt; /* NULL if no trail has had a use for its USDT sites */
};

/* The caller sets only `loaded`, `path` and `file` in the target. */
void tracing_begin(struct traced_module *module, struct patch_target target, enum patch_time time);
/* Makes the module follow the current settings. Threads may be running its code. */
void tracing_follow(struct traced_module *module, const struct dl_phdr_info *loaded);
/* Makes the USDT semaphores agree with the module's jumps, after a stop has changed those. */
void tracing_settle(struct traced_module *module);
