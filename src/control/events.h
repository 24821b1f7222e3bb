/* Choosing and filtering events: what the files under events/, and the flags -e and -f, come down to. */
#pragma once

#include "control/control.h"

/* These two change the control's settings. On failure they may have done part of it. */
int events_enable(struct control *control, enum listener listener, struct span pattern, bool on,
                  struct error *error);
/* "0" clears the filter. */
int events_filter(struct control *control, enum listener listener, struct span pattern, const char *filter,
                  struct error *error);
