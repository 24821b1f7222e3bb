/*
 * Adds, removes and lists triggers, in the kernel's syntax. After a failure, the control's settings may be
 * partly changed, and must not be committed.
 */
#pragma once

#include "control/control.h"
#include "control/trigger_syntax.h"

#include <stdio.h>

/* "[!]ACTION[:SYSTEM:EVENT][:COUNT] [if FILTER]", for the events that `pattern` selects. */
int triggers_write_for_events(struct control *control, struct span pattern, const char *command,
                              struct error *error);

/* Where the colon before the action stands in "GLOB:ACTION..."; NULL if the word is a glob alone. */
const char *function_command_colon(const char *word);
/* "[!]GLOB:ACTION[:SYSTEM:EVENT][:TIME][:COUNT]". */
int triggers_write_for_functions(struct control *control, const char *word, struct error *error);

/* Prints a line for each trigger in `slots` and each function that it is on, the newest trigger first. */
void triggers_print(struct control *control, uint64_t slots, FILE *out);
void triggers_print_available(FILE *out);

/* The rest serves hists.c too. The first gives the triggers of the event, or with this very pattern. */
uint64_t triggers_on(const struct settings *settings, struct span pattern);
/* `filter` is a trigger's condition, and may be empty. */
int triggers_check_filter(struct control *control, struct span pattern, const char *filter,
                          struct error *error);
bool is_recorded_by_collector(struct control *control, struct span pattern);
/* The new trigger has the id `last_trigger_id`. */
int add_trigger(struct control *control, bool on_function, struct span subject,
                const struct parsed_trigger *parsed, const char *filter, struct error *error);
int remove_trigger(struct control *control, unsigned slot, struct error *error);

/*
 * Call this when the user switches the events that `pattern` selects. An event that a trigger switches has
 * its state in that trigger, so that state must follow.
 */
void triggers_note_switch(struct control *control, struct span pattern, bool on);
