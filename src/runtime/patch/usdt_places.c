#include "runtime/patch/usdt_places.h"

#include "arch/hooks.h"
#include "arch/patch.h"
#include "base/pages.h"
#include "runtime/core/runtime.h"

#include <errno.h>

static const char *obstacle_of(const struct usdt_window *window, bool may_hop)
{
    if (usdt_window_obstacle(window))
        return usdt_window_obstacle(window);
    return window->hop.offset && !may_hop
               ? "there is room only for a short jump, which an attach cannot write; "
                 "switch it on in the flags of 'ftrail record' or 'ftrail run'"
               : NULL;
}

static bool any_is_wanted(const struct usdt_slot *slot)
{
    bool is_wanted = false;
    for (size_t i = 0; i < slot->site_count; i++)
        is_wanted |= slot->sites[i].is_wanted;
    return is_wanted;
}

int usdt_places_init(struct usdt_places *places, struct usdt_module *module,
                     const struct function_list *functions, bool may_hop)
{
    *places = (struct usdt_places){.capacity = module ? module->site_count : 0};
    if (!module)
        return 0;
    if (!(places->items = pages_create(places->capacity * sizeof *places->items)))
        return -ENOMEM;
    struct usdt_site *const end = module->sites + module->site_count;
    for (struct usdt_site *site = module->sites; site < end;) {
        struct usdt_slot slot = {hook_usdt, .sites = site};
        const struct usdt_window *window = function_list_usdt_window(functions, site->address - module->bias);
        for (; site < end && site->address == slot.sites->address; site++, slot.site_count++)
            site->obstacle = obstacle_of(window, may_hop);
        if (!obstacle_of(window, may_hop) && (runtime.changeable || any_is_wanted(&slot)))
            places->items[places->count++] = (struct usdt_place){slot, .linked = *window};
    }
    return 0;
}

void usdt_places_deinit(struct usdt_places *places)
{
    pages_destroy(places->items, places->capacity * sizeof *places->items);
}

uint64_t usdt_places_hash(uint64_t hash, const struct usdt_places *places)
{
    FOR_EACH_USDT_PLACE (place, places) {
        hash = hash_bytes(hash, &place->linked.site, sizeof place->linked.site);
        hash = hash_bytes(hash, &place->linked.start, sizeof place->linked.start);
        hash = hash_bytes(hash, &place->linked.bytes, sizeof place->linked.bytes);
    }
    return hash;
}

/* Windows do not overlap, so they are in the order of their sites. */
struct usdt_places usdt_places_within(const struct usdt_places *places, uint64_t start, size_t size)
{
    size_t first = 0;
    for (size_t end = places->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (places->items[middle].linked.start < start)
            first = middle + 1;
        else
            end = middle;
    }
    size_t end = first;
    while (end < places->count &&
           range_fits(places->items[end].linked.start - start, places->items[end].linked.bytes, size))
        end++;
    return (struct usdt_places){end > first ? places->items + first : NULL, .count = end - first};
}

/*
 * A site that is off has no jump, so its code is as it was built. The exception is a module in which every
 * function keeps a jump for a later change of the settings. There, so does a window that could not get one
 * under running threads, unless a fault would then have the wrong address.
 */
static bool stays_ready(const struct usdt_places *places, const struct usdt_place *place)
{
    const struct window *window = place->window;
    return runtime.changeable && places->is_among_jumps &&
           !(window->is_one_instruction && arch_can_rewrite((uintptr_t)window->patch)) &&
           (!place->linked.may_fault || window->is_planted);
}

void usdt_places_choose(struct usdt_places *places, bool wants_none)
{
    FOR_EACH_USDT_PLACE (place, places)
        if (place->window)
            place->window->is_for_usdt = false;
    FOR_EACH_USDT_PLACE (place, places) {
        if (!place->window)
            continue;
        place->is_wanted = !wants_none && any_is_wanted(&place->slot);
        place->window->is_for_usdt |= place->is_wanted || (!wants_none && stays_ready(places, place));
    }
}

void usdt_places_review(const struct usdt_places *places, struct usdt_module *module)
{
    FOR_EACH_USDT_SITE (site, module)
        site->is_hooked = false;
    if (!places)
        return;
    FOR_EACH_USDT_PLACE (place, places) {
        bool is_on = place->window && place->window->is_planted && trampoline_is_on(place->gate);
        for (struct usdt_site *site = place->slot.sites; site < place->slot.sites + place->slot.site_count;
             site++) {
            site->is_hooked = is_on && site->is_wanted;
            if (!place->window)
                site->obstacle = "a debugger or another tool has changed the code there";
        }
    }
}
