/* The callbacks ("probes") that are connected to the process's tracepoints. They need no trail. */
#pragma once

#include <ftrail/abi.h>

/*
 * Under the runtime's lock. `names` is as in struct ftrail_site. The first two return 0 or a negative errno.
 */
int probes_add(const char *names, struct ftrail_probe probe);
int probes_remove(const char *names, struct ftrail_probe probe);
void probes_connect(const struct ftrail_module *module);

/* A thread calls these around its use of a list of probes. They are safe in a signal handler. */
unsigned probes_enter(void);
void probes_leave(unsigned ticket);

/* Waits until no thread can still be using a list that was replaced before the call. */
void probes_synchronize(void);
void probes_after_fork_in_child(void);
