/*
 * Adds, removes and lists triggers, in the kernel's syntax. After a failure, the control's settings may be
 * partly changed, and must not be committed.
 */
#pragma once

#include "control/control.h"

#include <stdio.h>

/* "[!]ACTION[:SYSTEM:EVENT][:COUNT] [if FILTER]", for the events that `pattern` selects. */
int triggers_write_for_events(struct control *control, struct span pattern, const char *command,
                              struct error *error);

/* Where the colon before the action stands in "GLOB:ACTION..."; NULL if the word is a glob alone. */
const char *function_command_colon(const char *word);
/* "[!]GLOB:ACTION[:SYSTEM:EVENT][:TIME][:COUNT]". */
int triggers_write_for_functions(struct control *control, const char *word, struct error *error);

/* Prints a line for each trigger in `slots`, the newest first. */
void triggers_print(const struct control *control, uint64_t slots, FILE *out);
void triggers_print_available(FILE *out);

/*
 * Call this when the user switches the events that `pattern` selects. An event that a trigger switches has
 * its state in that trigger, so that state must follow.
 */
void triggers_note_switch(struct control *control, struct span pattern, bool on);
