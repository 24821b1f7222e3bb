/* Matches the probes of dynamic_events against this process's functions. Each match is a *point*. */
#pragma once

#include "elf/functions.h"
#include "event/function_choice.h"
#include "event/probe/definition.h"
#include "runtime/events/events.h"
#include "runtime/hooks/site.h"

#include <link.h>

/* One probe on one function. Hooks read these without a lock, so none is ever freed. */
struct point {
    struct point *next;
    uint32_t function;  /* 0 while its probe is off or gone */
    uint64_t key;       /* a hash of the definition and of the join */
    uint64_t text_hash; /* a hash of the definition alone */
    uintptr_t address;
    uint32_t usdt_id; /* 0 for a function. Another module's site may come to have the same address */
    struct ftrail_site site;
    struct probe_definition definition; /* its spans are not valid */
};

const struct point *points_first(void);

/*
 * The remaining functions are for use under the runtime's lock. This one reads the settings, and returns a
 * hash of the wanted probes.
 */
uint64_t points_update(void);
bool points_are_wanted(void);
/* Whether a probe, wanted or not, may be for one of the functions that have no site. */
bool points_lack_site(const struct function_list *functions, const char *module, bool is_program);
bool points_are_defined(void);
/* Whether a probe, wanted or not, is for the function. `reads` gets all that they need of its entry. */
bool points_select(const struct function_name *name, uint64_t address, uint32_t *reads);
/* Makes the function's points. Returns a set of CHOICE_ENTRY_PROBE and CHOICE_RETURN_PROBE. */
unsigned points_choose(const struct site *site, const struct function_name *name,
                       const struct dl_phdr_info *loaded);
/* For a module that has been unloaded. Another at the same address has its variables elsewhere. */
void points_forget(uintptr_t start, uintptr_t end);

/* A USDT site's points have its id in place of a function's. That is a hash of its note, with this bit set.
 */
#define USDT_POINT_BIT (1U << 31)

struct usdt_probed {
    const struct event_format *event;
    uintptr_t address;
    uint32_t id;
    const struct fetch *arguments;
    size_t argument_count;
};

/* Whether a probe, wanted or not, stands for a USDT event. */
bool points_name_usdt(void);
/* Makes the site's points. Returns whether it has any. */
bool points_choose_usdt(const struct usdt_probed *site, const struct dl_phdr_info *loaded);
