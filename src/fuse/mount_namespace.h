/* A private view of the system, in which the kernel's tracing is out of reach and a trail stands in its
 * place. */
#pragma once

#include "base/error.h"

#define TRACING_DIRECTORY "/sys/kernel/tracing"

/* Moves this process into that view. TRACING_DIRECTORY is then empty, and ready for the mount. */
int mount_namespace_enter(struct error *error);

/* In a child, while the mount is being served: finishes the view, and gives up the rights to undo it. */
int mount_namespace_seal(struct error *error);
