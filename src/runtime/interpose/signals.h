/* How the runtime tells that a signal handler is starting. */
#pragma once

#include "arch/arch.h"

#define THUNK_COUNT 256

#ifndef __ASSEMBLER__

#include "base/base.h"

/* The port supplies these (arch/hooks.h). Each calls signal_deliver(), and jumps to what that returns. */
extern const uint8_t signal_thunks[];
uintptr_t signal_deliver(int number, size_t thunk);

/* The return address that libc gives every handler; UINTPTR_MAX if it is not known. */
uintptr_t signal_find_restorer(void);

#endif
