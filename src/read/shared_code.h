/*
 * Functions that have one address: aliases, and those that a compiler or a linker has folded because their
 * code is the same. A call of one cannot be told from a call of another, so all of them show under one name.
 */
#pragma once

#include "base/name_table.h"
#include "read/caveats.h"
#include "read/symbols.h"
#include "shm/settings.h"

/*
 * Whether the alias is only another name for the same source function, such as another variant of a
 * constructor, another symbol version, or __libc_malloc for malloc.
 */
bool shared_code_is_same_function(const struct function_name *name, const struct function_name *alias);
/* Adds the names of the other functions that share this one's code. Mere aliases, as above, are left out. */
void shared_code_add_names(const struct function_name *name, struct name_table *others);
/*
 * Joins the first `most` names with "; ", and says how many more there are. The text is safe to print, and
 * the caller frees it. NULL if there are no names.
 */
char *shared_code_join(const struct name_table *others, size_t most);
/* Calls shared_code_add_names(), and then shared_code_join(). */
char *shared_code_names(const struct function_name *name, size_t most);

/* Says which of the functions that have been shown stand for others too. */
void shared_code_say_shown(const struct symbols *symbols, caveat_callback *say);

/* Says where a filter or a probe selects more functions than it names, because they share their code. */
void shared_code_say_selected(const struct symbols *symbols, const struct settings *settings,
                              caveat_callback *say);
