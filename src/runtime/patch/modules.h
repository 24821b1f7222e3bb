/* Keeps up with the modules that the process loads and unloads. */
#pragma once

#include "runtime/hooks/site.h"
#include "shm/attach_request.h"

/* Catalogues and patches the modules that are new. `is_starting_up` says that the caller is a module's
 * start-up code. Keeps errno. */
void modules_update(bool is_starting_up);

/* Makes the known modules follow the current settings. */
void modules_apply(void);
/* Catalogues the modules that have no traced functions too, for when records start to hold addresses. Keeps
 * errno. */
void modules_name(void);
/* Switches the jumps to match the sites' choices, after the budget has changed those. */
void modules_switch(void);
/* Restores the modules' code and their imports. Returns how many jumps have to stay. */
size_t modules_release(void);

/* Returns whether the edits have been made, as far as they can be. */
typedef bool edit_maker(void *context, const struct code_edit *edits, size_t count);
/* For an attach or a detach. Lists the edits that plant all modules' jumps, or that remove those which are
 * left, and calls `make` to have them made during a stop. Returns whether they were made. */
bool modules_edit(bool plants, edit_maker *make, void *context);

/* Visits every site of this trail. The caller holds the runtime's lock. */
void modules_visit_sites(void (*visit)(struct site *site, void *context), void *context);

/* For the wrappers of dlopen and dlmopen, before the call. */
void modules_expect_load(bool binds_deeply);
/* For the wrappers of dlsym and dlvsym. Patches a module that was loaded without calling __gmon_start__. */
void modules_catch_up(void);
