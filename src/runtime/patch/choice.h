/* What the settings want of a function, and the hook that does that. For use under the runtime's lock. */
#pragma once

#include "runtime/hooks/site.h"
#include "runtime/usdt/sites.h"
#include "runtime/values/plans.h"

#include <link.h>

struct choice {
    unsigned bits;  /* enum function_choice; 0 if it is not hooked */
    uint8_t levels; /* a bit for each enum call_level that it may have. It starts at the first of them */
    uint64_t triggers;
    const struct secondary_choice *secondary;
    const struct value_plan *values; /* with CHOICE_VALUES */
};

/* Whether a tracer or a trigger wants any function. */
bool choice_hooks_any(void);
/* False if every function gets the same choice. */
bool choice_uses_names(void);

/* Whether calls get frames on the shadow stack, and so need their exits seen: any calls, or those of one
 * function. */
bool choice_may_make_frames(void);
bool choice_makes_frames(struct choice choice);
bool site_makes_frames(const struct site *site);

/* For one pass over a module's sites. */
struct chooser {
    const char *module;
    const struct dl_phdr_info *loaded; /* where a probe looks for variables */
    bool goes_by_module;               /* so all ordinary functions get one choice, and need no demangling */
    const struct cpython *python;      /* NULL unless the module has USDT sites */
    bool has_common;
    struct choice common;
    struct signature_search signatures;
};

struct chooser chooser_for(const char *module, const struct dl_phdr_info *loaded,
                           const struct usdt_module *usdt);
/* Reads only the site's names, its address and its flags. */
struct choice choice_for(struct chooser *chooser, const struct site *site);
void choice_apply(struct site *site, struct choice choice);

/*
 * Moves the site to `level`, or to the nearest above it that its choice allows, or else to its first.
 * After a move to or from LEVEL_COUNTED or LEVEL_OFF, its jumps must be switched.
 */
void choice_step(struct site *site, enum call_level level);

/* Whether the budget may switch it off. */
static inline bool site_is_expendable(const struct site *site)
{
    return site->levels >> LEVEL_OFF & 1;
}
