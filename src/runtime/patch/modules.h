/* Keeps up with the modules that the process loads and unloads. */
#pragma once

#include "runtime/hooks/site.h"
#include "shm/attach_request.h"

/* Catalogues and patches what is new. With `is_starting_up`, start-up code is calling. Keeps errno. */
void modules_update(bool is_starting_up);

/* Makes the known modules follow the current settings. */
void modules_apply(void);
/* Catalogues those that are not yet, once records may hold addresses. Keeps errno. */
void modules_name(void);
/* As modules_apply(), where only the budget has changed their sites. */
void modules_switch(void);
/* Restores their code and their imports. Returns how many jumps have to stay. */
size_t modules_release(void);

/* Returns whether the edits have been made, as far as they can be. */
typedef bool edit_maker(void *context, const struct code_edit *edits, size_t count);
/* For a process that is running: has `make` plant the jumps of all modules, or remove those that are left. */
bool modules_edit(bool plants, edit_maker *make, void *context);

/* Under the runtime's lock. */
void modules_visit_sites(void (*visit)(struct site *site, void *context), void *context);

/* For the wrappers: a dlopen is about to start; the program is about to use what it loaded. */
void modules_expect_load(bool binds_deeply);
void modules_catch_up(void);
