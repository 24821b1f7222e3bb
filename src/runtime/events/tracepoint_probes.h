/* The probes on the process's tracepoints. They need no trail. */
#pragma once

#include <ftrail/abi.h>

/* Under the runtime's lock. `names` is as in a site. */
int probes_add(const char *names, struct ftrail_probe probe);
int probes_remove(const char *names, struct ftrail_probe probe);
void probes_connect(const struct ftrail_module *module);

/* Safe in a signal handler. */
unsigned probes_enter(void);
void probes_leave(unsigned ticket);

void probes_synchronize(void);
void probes_after_fork_in_child(void);
