/* The modules that were built with <ftrail.h>, and their gates. Call these under the runtime's lock. */
#pragma once

#include "event/event_sites.h"

/* The first in the list of those that are loaded. */
struct ftrail_module *sites_modules(void);

void sites_add_module(struct ftrail_module *module, struct ftrail_site *first, struct ftrail_site *end);
void sites_remove_module(struct ftrail_module *module);

static inline struct site_table sites_of(const struct ftrail_module *module)
{
    return (struct site_table){.sites = module->first, .count = (size_t)(module->end - module->first)};
}

static inline void *site_target(const int32_t *offset)
{
    return (void *)((intptr_t)offset + *offset);
}

/* Call after a change of the site's `write` or `probes`. */
void site_update_gate(struct ftrail_site *site);
