#include "shm/live_hists.h"

#include "base/pages.h"

#include <errno.h>
#include <fcntl.h>

/* Touching a page that a full tmpfs cannot supply raises SIGBUS, so a bank has its memory before it is used.
 */
static int fill_bank(struct live_trail *live, const struct hist_place *place, uint32_t clears,
                     struct error *error)
{
    uint64_t start = place->offset + hist_bank_offset(place->bank_bytes, clears);
    int failure = live_has_room(live, place->bank_bytes)
                      ? posix_fallocate(live->fd, (off_t)start, (off_t)place->bank_bytes)
                      : ENOSPC;
    return failure ? FAIL(error, failure,
                          "there is no room in %s for the %zu KB of a hist table; choose a smaller size=",
                          live->directory, (size_t)place->bank_bytes / KB)
                   : 0;
}

static int create_table(struct live_trail *live, struct hist_place *place, struct error *error)
{
    int64_t offset = live_add_extent(live, hist_extent_bytes(place));
    int result = offset < 0 ? (int)offset : -posix_fallocate(live->fd, offset, (off_t)page_bytes());
    if (result < 0)
        return live_fail_for_room(live, result, place->bank_bytes, error);
    place->offset = (uint64_t)offset;
    return fill_bank(live, place, 0, error);
}

int live_hists_create(struct live_instance *instance, struct error *error)
{
    struct settings *settings = &instance->settings;
    uint64_t hists = settings_triggers_for(settings, TRIGGER_HIST);
    uint64_t created = 0;
    int result = 0;
    FOR_EACH_SLOT (slot, hists) {
        struct hist_place *place = &settings->hists[slot];
        FOR_EACH_SLOT (other, place->offset ? 0 : hists)
            if (settings->hists[other].table == place->table && settings->hists[other].offset)
                place->offset = settings->hists[other].offset;
        if (!place->offset && result == 0) {
            result = create_table(instance->live, place, error);
            created |= place->offset ? slot_bit(slot) : 0;
        }
    }
    FOR_EACH_SLOT (slot, result < 0 ? created : 0)
        live_free_extent(instance->live, settings->hists[slot].offset,
                         hist_extent_bytes(&settings->hists[slot]));
    return result;
}

void live_hists_free(struct live_trail *live, const struct settings *old, const struct settings *kept)
{
    uint64_t kept_hists = kept ? settings_triggers_for(kept, TRIGGER_HIST) : 0;
    FOR_EACH_SLOT (slot, settings_triggers_for(old, TRIGGER_HIST)) {
        const struct hist_place *place = &old->hists[slot];
        bool is_kept = false;
        FOR_EACH_SLOT (other, kept_hists)
            is_kept |= kept->hists[other].offset == place->offset;
        if (!is_kept && place->offset >= TRAIL_EXTENTS_OFFSET)
            live_free_extent(live, place->offset, hist_extent_bytes(place));
    }
}

void *live_hist_map(void *context, unsigned slot)
{
    struct hist_mappings *mappings = context;
    const struct live_instance *instance = mappings->instance;
    const struct hist_place *place = &instance->settings.hists[slot];
    if (!mappings->starts[slot]) {
        mappings->sizes[slot] = hist_extent_bytes(place);
        mappings->starts[slot] = trail_map_extent(&instance->live->trail, instance->live->fd, place->offset,
                                                  mappings->sizes[slot]);
    }
    return mappings->starts[slot];
}

void live_hists_unmap(struct hist_mappings *mappings)
{
    for (unsigned slot = 0; slot < TRIGGER_LIMIT; slot++) {
        pages_destroy(mappings->starts[slot], mappings->sizes[slot]);
        mappings->starts[slot] = NULL;
    }
}

int live_hist_clear(struct live_instance *instance, unsigned slot, struct error *error)
{
    struct live_trail *live = instance->live;
    const struct hist_place *place = &instance->settings.hists[slot];
    AUTO_HIST_MAPPINGS struct hist_mappings mappings = {.instance = instance};
    uint32_t *shared = live_hist_map(&mappings, slot);
    if (!shared)
        return live_fail_for_damage(live, error);
    uint32_t clears = LOAD(*shared);
    /* A writer that was preempted at the last clear may have touched the idle bank since then. */
    live_free_extent(live, place->offset + hist_bank_offset(place->bank_bytes, clears + 1),
                     place->bank_bytes);
    int result = fill_bank(live, place, clears + 1, error);
    if (result < 0)
        return result;
    /* Pairs with the load in hist_bank_of(). */
    STORE_RELEASE(*shared, clears + 1);
    live_free_extent(live, place->offset + hist_bank_offset(place->bank_bytes, clears), place->bank_bytes);
    return 0;
}
