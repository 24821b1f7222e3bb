/*
 * The process's entry in the trail's registry, by which a tool knows to wait for it after a change of
 * settings. A process for which there was no room has no entry, and follows the settings all the same.
 */
#pragma once

#include "shm/registry.h"

/* Takes an entry. Returns 0 or -ENOSPC. Without `may_call_kernel`, it does not look for those of the dead. */
int registration_take(bool may_call_kernel);
/* Gives the entry up, unless the process `has_jumps` that the command has yet to remove. */
void registration_leave(bool has_jumps);
/* For a process in another pid namespace, whose end no tool could notice. */
void registration_release_at_exit(void);

/* `thread` is the control thread's id, or 0 while there is none. */
void registration_set_state(uint32_t thread, enum process_state state);
/* Tells the tools that the settings of the trail's `generation` have been applied, and how that went. */
void registration_answer(uint32_t generation, enum apply_status status);
/* The generation of the last answer. */
uint32_t registration_applied(void);
/* Whether a tool has asked the process to leave the trail. */
bool registration_must_leave(void);
