/* Adds, changes, removes and lists hist triggers. After a failure, the control must not be committed. */
#pragma once

#include "control/control.h"

#include <stdio.h>

bool is_hist_command(const char *command);

/* "[!]hist:keys=... [if FILTER]", for the events that `pattern` selects. */
int hists_write(struct control *control, struct span pattern, const char *command, struct error *error);

/*
 * What ">" does to a file `trigger`: it removes the event's hist, enable_hist and disable_hist triggers. As
 * in the kernel, the hist triggers all stay if another event's reads a variable of theirs.
 */
int hists_truncate(struct control *control, struct span pattern, struct error *error);

/* Prints the line of each hist trigger in `slots`, the oldest first. */
void hists_print(const struct control *control, uint64_t slots, FILE *out);

/* Prints a comment for each hist trigger in `slots` that does not fit the event, and so counts nothing of it.
 */
void hists_print_misfits(struct control *control, uint64_t slots, const struct event_format *format,
                         FILE *out);
