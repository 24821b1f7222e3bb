/*
 * Ends the calls that pthread_exit() or a cancellation unwinds. Those pass no return, and glibc reaches its
 * unwinder through no import. But the unwinder looks up each return address as it leaves that call behind.
 */
#pragma once

#include "base/base.h"

/* For use under the runtime's lock. */
void thread_exit_prepare(void);
/* Call it whenever an unwinder looks for the module that holds `address`. */
void thread_exit_note_lookup(uintptr_t address);
