/* Puts into words what the catalog knows of how a process died. */
#pragma once

#include "read/symbols.h"

/* Whether the signal means a fault or an abort, rather than a request to end. */
bool signal_is_crash(int signal);

/* One sentence, in which `thread` names the thread. It is not yet safe to print. The caller frees it. */
char *crash_sentence(const struct crash *crash, const char *thread);
