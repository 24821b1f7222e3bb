/*
 * Tells launchers from the program that the user wants traced. In "timeout 5 env X=1 python3" that program is
 * python3, though all three lack patch sites and symbols. A filter that names a module overrides this.
 */
#pragma once

#include "base/base.h"

/* Whether a system tool of this name is there to run other programs. */
bool launcher_is_named(const char *module);
/* Whether this process is the one that the user started, or the child of a launcher that is. */
bool launcher_leads_here(void);
