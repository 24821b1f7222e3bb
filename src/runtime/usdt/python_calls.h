/* Puts the calls of Python functions on the shadow stack, so that they are recorded as those of C functions
 * are. */
#pragma once

#include "runtime/core/thread.h"

/* Under the runtime's lock: whether the settings want them. */
bool python_calls_are_wanted(void);
/* Under the runtime's lock, before the first call and after each change of settings. False if there is no
 * memory. */
bool python_calls_prepare(void);

/* What a probe of the interpreter says of a call. Either name may be NULL. */
struct python_call {
    const char *file;
    const char *name;
    uintptr_t stack_pointer; /* of the C function that interprets it */
};

/*
 * For a hook in the interpreter. The first call of each function takes the runtime's lock, to name it in the
 * catalog. That is safe here, since the interpreter never runs in a signal handler, or within the runtime.
 */
void python_call_enter(struct thread *thread, const struct python_call *call);
void python_call_return(struct thread *thread, const struct python_call *call);
