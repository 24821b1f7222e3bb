/* What the settings want of a function, and the hook that does that. For use under the runtime's lock. */
#pragma once

#include "runtime/hooks/site.h"

#include <link.h>

struct choice {
    unsigned bits;      /* enum function_choice; 0 if it is not hooked */
    bool is_expendable; /* the budget may switch it off */
    uint64_t triggers;
};

/* Whether a tracer or a trigger wants any function. */
bool choice_hooks_any(void);

/* Reads only the site's names, its address and its flags. `loaded` is where a probe looks for variables. */
struct choice choice_for(const struct site *site, const char *module, const struct dl_phdr_info *loaded);
void choice_apply(struct site *site, struct choice choice);

/* Whether the budget counts its calls. */
bool site_is_expendable(const struct site *site);
