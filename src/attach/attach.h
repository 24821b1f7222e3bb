/* Brings a running process into a live trail, and lets it go. */
#pragma once

#include "attach/target.h"
#include "shm/live.h"

/* Returns once its functions are patched, and it is no longer under ptrace. After a failure it runs on
 * untraced. */
int attach_process(const struct target *target, struct live_trail *live, struct error *error);

/* `pid` is 0 for every process that was attached. Returns how many have left, with their code restored. */
int detach_processes(struct live_trail *live, pid_t pid, struct error *error);

/* Whether the process lives, but has made an exec since target_open(). */
bool attach_finds_new_program(const struct target *target);
