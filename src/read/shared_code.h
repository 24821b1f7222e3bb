/*
 * Functions that have one address: aliases, and those that a compiler or a linker has folded because their
 * code is the same. A call of one cannot be told from a call of another, so all of them show under one name.
 */
#pragma once

#include "base/name_table.h"
#include "read/caveats.h"
#include "read/symbols.h"
#include "shm/settings.h"

/* Plainly so: another constructor, a version, __libc_malloc for malloc. */
bool shared_code_is_same_function(const struct function_name *name, const struct function_name *alias);
/* Leaves out those. */
void shared_code_add_names(const struct function_name *name, struct name_table *others);
/* The first `most`, apart by "; " and safe to print, and how many follow; NULL for none. The caller frees it.
 */
char *shared_code_join(const struct name_table *others, size_t most);
/* Both of the above. */
char *shared_code_names(const struct function_name *name, size_t most);

/* Says which of the functions that have been shown stand for others too. */
void shared_code_say_shown(const struct symbols *symbols, caveat_callback *say);

/* Says where a filter or a probe gets more than it names. */
void shared_code_say_selected(const struct symbols *symbols, const struct settings *settings,
                              caveat_callback *say);
