/* Finds the functions and threads of a trace that a user named, or says what they may have meant. */
#pragma once

#include "event/glob.h"
#include "read/trace.h"

/* Steps `id` to the next traceable function, and names it. Start with 0. */
bool next_traceable(const struct symbols *symbols, uint32_t *id, struct function_name *name);

/* Fails with suggestions if `glob` selects no traceable function. */
int match_check_glob(struct symbols *symbols, struct span glob, struct error *error);

/* The same, but a glob passes if it names a module that has not been loaded yet. */
int match_check_new_glob(struct symbols *symbols, struct span glob, struct error *error);

/* Whether these settings let any function start a trace. */
bool match_any_start(const struct symbols *symbols, const struct settings *settings);

/* A glob that spells out some function's name, such as f<int*>, is taken as that name alone. */
enum name_match match_how(const struct symbols *symbols, struct span glob);

/* Sets selected[id] for what a glob list selects. Fails if any of its globs matches nothing. */
int match_functions(struct symbols *symbols, const char *globs, bool *selected, struct error *error);

/* Adds the ids of the threads that ever had one of the listed ids or names. It reads the whole trace. */
int match_threads(struct trace *trace, const char *wanted, struct id_map *ids, struct error *error);

/* Returns the name part of a label. `module` receives the text of a " [module]" after it, if there is one. */
struct span label_split(const char *label, char module[MODULE_NAME_BYTES]);

/* Whether `glob`, which may be written as a label is, selects the function that has this label. */
bool match_name(const char *glob, const char *label, const struct function_name *name, enum name_match how);
/* The same where only the label is known. */
bool match_label(const char *glob, const char *label, enum name_match how);
