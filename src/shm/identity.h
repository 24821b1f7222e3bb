/*
 * A pid in a trail may be scribbled, may have gone to another process since, or may be from another pid
 * namespace. So a tool first takes a pidfd, then checks in /proc what the process is, and acts through the
 * pidfd.
 */
#pragma once

#include "shm/live.h"

/* Returns a pidfd or -errno; -EXDEV if /proc is another pid namespace's, and so says nothing of this pid. */
int process_open(uint32_t pid);
/* Once it is false, the pid may have been reused, and what /proc has said may be about another process. */
bool process_exists(int pidfd);
/* Returns 0 or a negative errno. */
int process_signal(int pidfd, int number);

/* Whether the process has the trail mapped: 1 or 0, or -errno if /proc does not tell. */
int process_maps_trail(uint32_t pid, const struct live_trail *live);
