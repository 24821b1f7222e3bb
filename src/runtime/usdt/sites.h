/*
 * A loaded module's USDT sites: what each records, and whether anything wants it. Their windows and jumps are
 * in runtime/patch/usdt_places.h. The functions are for use under the runtime's lock.
 */
#pragma once

#include "elf/elf_file.h"
#include "event/probe/fetch.h"
#include "runtime/events/events.h"
#include "runtime/usdt/cpython.h"

#include <link.h>

/* For CPython's probes of calls. */
struct python_site {
    struct usdt_module *module;
    uint8_t role;     /* enum python_role */
    bool is_borrowed; /* it is wanted only until the semaphore of `line` has been raised */
    bool is_graphed;  /* its release in cpython_choose() pairs with the acquire in fire_site() */
    /* The stack pointer of the interpreter's C function is this general register plus the offset. */
    uint8_t frame_register;
    int32_t frame_offset;
};

struct usdt_site {
    /* Hooks read these without a lock. Of what they read, only `has_points` and `python.is_graphed` change.
     */
    uintptr_t address;
    struct ftrail_site writer; /* its `event` is NULL if the trail had no room for that */
    /* Those of its event. The first `argument_count` give the arguments themselves. */
    const struct fetch *fetches;
    uint8_t fetch_count;
    uint8_t argument_count;
    bool has_points;   /* a probe that stands for it is on */
    uint32_t point_id; /* what the points of those probes have in place of a function */
    struct python_site python;

    /* The rest is for use under the runtime's lock. */
    bool is_wanted;
    bool is_hooked;        /* it is wanted, and its jump is there */
    const char *obstacle;  /* why it cannot be hooked, as a clause for a message; NULL if it can */
    const char *complaint; /* why one of its arguments cannot be read, likewise */
    uint16_t *semaphore;   /* or NULL */
    struct usdt_site *semaphore_owner; /* the first site that has the same semaphore */
    bool needs_semaphore;              /* only for an owner, and so is the next */
    bool holds_semaphore;
};

/* It stays for as long as the module is loaded, since a preempted thread may be in a hook. */
struct usdt_module {
    size_t size;
    uintptr_t bias;
    char name[MODULE_NAME_BYTES];
    bool may_be_running; /* false while it is being loaded */
    struct cpython python;
    size_t site_count;
    struct usdt_site sites[]; /* in order of address */
};

#define FOR_EACH_USDT_SITE(site, module)                                                                     \
    for (struct usdt_site *site = (module)->sites; site < (module)->sites + (module)->site_count; site++)

/* Puts the module's events in the catalog. NULL if it has no sites, or if this trail will never want any. */
struct usdt_module *usdt_module_create(const struct dl_phdr_info *loaded, const char *path,
                                       const struct elf_file *file);
/* For a module that has been unloaded. Does nothing with NULL. */
void usdt_module_destroy(struct usdt_module *module);

/* Sets each site's `is_wanted` from the current settings. Returns whether any is. */
bool usdt_module_choose(struct usdt_module *module, const struct dl_phdr_info *loaded);
/* Holds the semaphores of the hooked sites and no others, and tells the user of wanted sites that are not
 * hooked. */
void usdt_module_settle(struct usdt_module *module);
/* `owner` is some site's `semaphore_owner`. */
void usdt_hold_semaphore(struct usdt_site *owner, bool holds);
/* For leaving a trail: no site is wanted any more, and no semaphore held. Does nothing with NULL. */
void usdt_module_give_up(struct usdt_module *module);
