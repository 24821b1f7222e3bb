/*
 * The extents that hold hist triggers' tables, as the tools make, map, clear and free them. What is in a
 * table is the business of event/hist/table.h. Changes need the trail's lock.
 */
#pragma once

#include "shm/live_instance.h"

/* Gives each new table of the instance's private settings its extent. On failure none has got one. */
int live_hists_create(struct live_instance *instance, struct error *error);
/* Frees the tables that `old` has and `kept` lacks. `kept` may be NULL. */
void live_hists_free(struct live_trail *live, const struct settings *old, const struct settings *kept);

/* The tables that have been mapped so far. Set `instance`, and zero the rest. */
struct hist_mappings {
    const struct live_instance *instance; /* the mappings may outlive it */
    void *starts[TRIGGER_LIMIT];
    size_t sizes[TRIGGER_LIMIT];
};

/* `mappings` is a struct hist_mappings. Returns NULL if the trail is damaged. */
void *live_hist_map(void *mappings, unsigned slot);
void live_hists_unmap(struct hist_mappings *mappings);

#define AUTO_HIST_MAPPINGS __attribute__((cleanup(live_hists_unmap)))

/* Empties a table, for all the triggers that share it. */
int live_hist_clear(struct live_instance *instance, unsigned slot, struct error *error);
