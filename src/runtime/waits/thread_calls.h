/* The waits and wakes that the runtime's other wrappers see. Each does nothing while the events are off. */
#pragma once

#include "base/base.h"

/*
 * `words` are the number and the arguments of a call of syscall(). Returns the function that must make the
 * call, or NULL if libc's will do.
 */
void *waits_notice_system_call(const long *words);
void waits_note_signal(long pid, long signal);
void waits_note_thread_end(void);
void waits_note_process_end(void);
