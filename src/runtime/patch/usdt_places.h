/*
 * The USDT sites in an area. Each has a *place*: a call of its hook in some window's trampoline. That window
 * is its own, or one that it shares with an entry, an exit or another site. For use under the runtime's lock.
 */
#pragma once

#include "arch/trampoline.h"
#include "elf/functions.h"
#include "runtime/hooks/site.h"
#include "runtime/usdt/fire.h"

struct usdt_place {
    struct usdt_slot slot;
    struct usdt_window linked;
    struct window *window; /* NULL if it has none */
    struct window own;
    uint8_t *gate;
    bool is_wanted;
};

/* In order of address. */
struct usdt_places {
    struct usdt_place *items;
    size_t count;
    size_t capacity;
    bool is_among_jumps; /* all of the module's functions are relocated, for the tracers */
};

#define FOR_EACH_USDT_PLACE(place, places)                                                                   \
    for (struct usdt_place *place = (places)->items; place < (places)->items + (places)->count; place++)

/*
 * Makes a place for each site that has room, and that is wanted now or may be later. Gives the others their
 * obstacles. `module` may be NULL. Returns 0 or -ENOMEM.
 */
int usdt_places_init(struct usdt_places *places, struct usdt_module *module,
                     const struct function_list *functions, bool may_hop);
void usdt_places_deinit(struct usdt_places *places);
/* Equal for places that need the same trampolines. */
uint64_t usdt_places_hash(uint64_t hash, const struct usdt_places *places);

/* Those whose windows lie within these linked addresses. */
struct usdt_places usdt_places_within(const struct usdt_places *places, uint64_t start, size_t size);

/* Decides which places are on, and which windows need their jumps for that. */
void usdt_places_choose(struct usdt_places *places, bool wants_none);
/* Sets each site's `is_hooked`. `places` is NULL if the module has none for this trail. */
void usdt_places_review(const struct usdt_places *places, struct usdt_module *module);
