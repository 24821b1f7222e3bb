/* The function_graph tracer. The assembly hooks do its common cases themselves, and call these for the rest.
 */
#pragma once

/* A chain of tail calls nests this deep; after that, each call takes the place of the last. */
#define TAIL_CHAIN_MAX 16

#ifndef __ASSEMBLER__

#include "runtime/site.h"
#include "runtime/thread.h"

#include <unwind.h>

uintptr_t graph_enter(const struct site *site, const uintptr_t *return_slot);
/* `function` is the stub's; after tail calls, more frames than its own end here. */
void graph_leave(uint32_t function, uintptr_t stack_pointer);

/* The personality routine of all stubs: an exception or a cancellation ends the call at its true time. */
_Unwind_Reason_Code graph_unwind(int version, _Unwind_Action actions);

void graph_abandon_all(struct thread *thread);

#endif
