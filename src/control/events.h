/*
 * Switches events on and off, and sets their filters. The files under events/ and the flags -e and -f use
 * this.
 */
#pragma once

#include "control/control.h"

/* These two change the control's settings. After a failure, the settings may be partly changed. */
int events_enable(struct control *control, enum listener listener, struct span pattern, bool on,
                  struct error *error);
/* "0" clears the filter. */
int events_filter(struct control *control, enum listener listener, struct span pattern, const char *written,
                  struct error *error);

/*
 * The addresses in the file kallsyms are made up, so no record has them. This returns the text with the
 * function's name for each that a FIELD.function has. The caller frees it.
 */
char *events_name_functions(struct control *control, const char *text);
