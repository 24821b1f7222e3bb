/* Attaches a running process to a live trail, and detaches it again. */
#pragma once

#include "attach/target.h"
#include "shm/live.h"

/*
 * Returns once the process's functions are patched, and it is no longer under ptrace. After a failure, the
 * process runs on untraced.
 */
int attach_process(const struct target *target, struct live_trail *live, struct error *error);

/*
 * Detaches one process, or every attached process if `pid` is 0. Returns how many have left the trail and had
 * their code restored, or a negative errno.
 */
int detach_processes(struct live_trail *live, pid_t pid, struct error *error);

/* Whether the process is alive, and has called exec since target_open(). */
bool attach_finds_new_program(const struct target *target);

/*
 * Stops a process that has left its trail, to remove the jumps that span two cache lines. If this fails, they
 * stay, and do nothing.
 */
void attach_remove_last_jumps(pid_t pid);
