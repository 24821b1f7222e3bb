/*
 * Saves and restores the signal state that survives an exec: which signals are ignored, and which are
 * blocked. This uses raw system calls, because glibc changes both for signals 32 and 33 when a process starts
 * its first thread, and its own functions refuse to touch those two.
 */
#pragma once

#include "base/base.h"

struct signal_state {
    uint64_t ignored;
    uint64_t blocked;
};

/* Call it before this process changes any signal, or starts a thread. */
struct signal_state signal_state_save(void);
/* Call it just before an exec, with no other thread left. */
void signal_state_restore(struct signal_state state);
